/* Read-only folders that are made from the host's files once, and that many sandboxes mount. */
#pragma once

#include "plan/core/builder.h"

struct copy {
	const char *folder; /* that holds it */
	const char *prefix; /* of its name, which changes with what it is made from */
	const char *name;

	/* Making it removes the unused copies whose names start with `family` but not with
	 * `prefix`, once there are more than `spare_count` such names. */
	const char *family;
	size_t spare_count;

	int (*write)(const void *context, int folder_fd, struct error *err);
	const void *context;
};

/* Where the copies lie, whatever HOME is. No sandbox can write there. */
const char *copies_folder(struct pool *pool);

/* A part of a name, which stands for `sources`: a text that changes whenever they do. */
const char *copies_stamp(struct pool *pool, const struct text *sources);

/* Finds or makes the copy, and holds it for as long as the plan lasts. */
int copies_use(struct plan *plan, const struct copy *copy, struct resolved *found,
	       struct error *err);
