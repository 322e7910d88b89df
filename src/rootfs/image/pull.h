/* Downloads an image from its registry. */
#pragma once

#include "rootfs/image/installation.h"

/* Makes an OCI layout at `path` in the image store, without the layers that the store has. */
int pull_image(const struct installation *installation, const char *path, struct error *err);
