/*
 * A new layer is written among the sealed ones, under a name that nothing leads to. So whatever a
 * failure or a kill leaves of it is swept away like any layer with no user.
 */
#pragma once

#include "store/sealed.h"

struct draft {
	struct pool pool;
	const char *id, *path;
	int fd; /* which holds it; or -1 */
};

#define AUTO_DRAFT __attribute__((cleanup(draft_close)))
#define DRAFT_CLOSED ((struct draft){ .fd = -1 })

/* Each returns a negative errno on failure. */
int draft_open(struct draft *draft, const char *store);

/* Gives it facts that say only what it lies on. `id` may be NULL. */
int draft_lay_on(struct draft *draft, const char *id, bool has_whole_workspace);

void draft_close(struct draft *draft);
