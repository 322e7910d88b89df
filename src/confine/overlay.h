/* Makes the mount that stands in for a share under --cow. */
#pragma once

#include "confine/identity.h"

struct overlay {
	const struct identity *identity;
	int init_pidfd;
	const struct step *share;
	const char *upper,
		*work; /* with no `work`, `upper` is a whole copy, and is mounted as it is */
	bool is_durable;
};

/* Returns a detached mount. */
int overlay_mount(const struct overlay *overlay, struct error *err);
