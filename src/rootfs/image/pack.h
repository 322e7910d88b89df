/* Writes a root folder as a tar archive, so that it is imported as any layer is. */
#pragma once

#include "base/ids.h"

/*
 * A sandbox may be changing the folder. Our own files become root's, and those of `ids` get the
 * owners that they stand for.
 */
int pack_folder(const char *path, const struct ids *ids, int archive_fd, struct error *err);
