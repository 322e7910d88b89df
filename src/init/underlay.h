/* A sealed folder that also shows a folder from the store, beneath what the steps put there. */
#pragma once

#include "init/layout.h"
#include "init/root_state.h"

/*
 * Mounts the step in the root that is being built at `site`. Later steps make their nodes in the
 * scratch tmpfs as ever. The overlay shows those, since no name is looked up before it is made.
 */
int underlay_mount(const struct root *root, const struct step *step, const char *site,
		   struct error *err);

/* After a node has been added to one that is in use, makes the kernel look its names up afresh. */
int underlay_refresh(int root_fd, const struct step *step);
