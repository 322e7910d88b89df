/* The requests that a run and a lasting sandbox's server both take: to describe it, and to change
 * it. Private to src/lasting. */
#pragma once

#include "lasting/messages.h"
#include "store/recipe.h"
#include "supervisor/supervisor.h"

struct updatable {
	struct supervisor *supervisor;
	struct policy *policy; /* the one that its plan was made from */
	struct recipe *recipe;
	struct strings detached; /* see DESCRIPTION_DETACHED */
};

/* Takes UPDATE or DESCRIBE, and answers on `fd` unless it fails. */
int update_serve(const struct updatable *sandbox, int fd, const struct server_message *request,
		 struct error *err);
