/*
 * Between two commands, brings a layer up to date with what the user has done meanwhile. No process
 * lives inside then, though the overlay may be mounted.
 */
#pragma once

#include "changes/review.h"

struct follow {
	struct review *review;
	const int *mount_fds; /* the overlay of each root; or -1 */
	int status;           /* of the first edit that failed */
};

/* follow.c */

/* After this, the host's files as they are now may be taken as the base. */
int follow_host(struct layer *layer, const int *mount_fds, struct text *report, struct error *err);

/* Takes a file or a whiteout out of the layer, so that the host's shows. */
void follow_take_out(struct follow *follow, struct change *change);

/*
 * Puts a file, a link or for a mode of 0 a whiteout in the layer, where that has nothing. It and
 * the folders that it needs are not the sandbox's changes.
 */
void follow_pin(struct follow *follow, size_t root, const char *path, mode_t mode,
		const struct text *content);

/* pins.c. Returns whether the sandbox stays on a checkout of its own. */
bool pins_follow_checkout(struct follow *follow, struct text *report);
