/* Makes and starts lasting sandboxes. The caller must have no threads: the server is a fork of it.
 */
#pragma once

#include "policy/policy.h"

struct lasting_request {
	const char *store, *name;
	void (*notice)(const char *text); /* called in the server, until the sandbox is up */
};

/* On failure, nothing of it is left. */
int lasting_create(const struct lasting_request *request, const struct policy *policy,
		   struct error *err);

/* Does nothing if it runs already. */
int lasting_start(const struct lasting_request *request, struct error *err);
