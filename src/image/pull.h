/* Downloads an image from its registry. */
#pragma once

#include "image/install.h"

/* Makes an OCI layout at `path` in the shelf, without the layers that the store has. */
int pull(const struct installation *installation, const char *path, struct error *err);
