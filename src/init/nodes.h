/* Makes a step's file, link or mount point, and the folders above it. Nothing here takes the heap.
 */
#pragma once

#include <sys/stat.h>

#include "base/error.h"
#include "init/layout.h"

#define NODES_POINT_MODE (S_IFREG | 0444)

/* `path` is in the scratch tmpfs, which is the current folder. Returns a negative errno on failure.
 */
int nodes_make(char *path, const struct step *step);

/* In the step that holds it. That may be a kept folder, whose content is hostile, and there a FILE
 * gets only a mount point. */
int nodes_place(int root_fd, const struct layout *layout, const struct step *step,
		struct error *err);
