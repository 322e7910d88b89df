/*
 * A template is the read-only part of a root, built once for all spares of a sketch: the sealed "/"
 * and /etc with their files and mount points, the system's folders, and the devices. Each spare
 * copies its mounts, and adds the others. No command ever sees a writable mount of it.
 */
#pragma once

#include "base/error.h"
#include "init/layout.h"

struct template_use {
	enum {
		TEMPLATE_NONE,
		TEMPLATE_MAKE, /* init builds only that, hands it over as its root, and exits */
		TEMPLATE_COPY,
	} kind;
	int fd; /* to copy from */
};

/* It has files only in /etc, where underlay.c keeps them out of the tmpfs. */
bool template_suits(const struct layout *layout);

/* Whether the step's file, link or mount point is in it. */
bool template_has_node(const struct layout *layout, const struct step *step);

bool template_has_mount(const struct layout *layout, const struct step *step);

/* Returns a template of a root. It needs Linux 6.15, and leaves the caller's mount namespace. */
int template_make(int root_fd, struct error *err);

/* Returns a detached root, or a negative errno. */
int template_copy(int template_fd);
