/* Makes a step's file, link or mount point, and the folders above it. Nothing here takes the heap.
 */
#pragma once

#include "base/error.h"
#include "confine/layout.h"

/* `path` is in the stage, which is the current folder. Returns a negative errno on failure. */
int nodes_make(char *path, const struct step *step);

/* In the step that holds it. That may be a kept folder, whose content is hostile. */
int nodes_place(int root_fd, const struct layout *layout, const struct step *step,
		struct error *err);
