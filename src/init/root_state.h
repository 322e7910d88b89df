/* A root that is being built. For what is done with it, see root.h. */
#pragma once

#include "init/identity.h"
#include "init/template.h"

struct root {
	int scratch_fd; /* the tmpfs that holds every private folder, each under its step's source
			 */
	int root_fd;

	/* Gives the mount for each step that is mounted for init, in the layout's order. */
	int (*take_share)(void *context, struct error *err);
	void *context;
	const struct identity *identity;
	int engine_root_fd;  /* or -1 */
	bool is_engine_root; /* that is what is being built */
	struct template_use template;
};
