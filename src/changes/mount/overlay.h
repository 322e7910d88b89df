/* Makes the mount that stands in for a share under --cow. */
#pragma once

#include "init/identity.h"

#define OVERLAY_RELEASED_MAX 128

struct overlay {
	const struct identity *identity;
	int init_pidfd;
	const struct step *share;
	const char *upper,
		*work;    /* with no `work`, `upper` is a whole copy, and is mounted as it is */
	bool is_volatile; /* the upper folder is thrown away, so nothing waits for the disk */
};

/* Returns a detached mount. For an overlay, `*context_fd` is set to a handle on its file system. */
int overlay_mount(const struct overlay *overlay, int *context_fd, struct error *err);

/* Has it look up anew each name that no process holds, since it never notices a change below it. */
int overlay_drop_cache(int context_fd);

/*
 * Closes the handles, and an inotify descriptor if `*watch_fd` is one. Whoever lets go of an
 * overlay last waits until its whole disk has been synced, so that is left to a process of its own.
 * Any other descriptors that are slow to close may stand in for the handles.
 */
void overlay_release(int *context_fds, size_t count, int *watch_fd);
