/*
 * Tells whether a run has left its layer as it was, at a cost that grows with the layer's folders
 * and not with its files. A change to a name shows in the ctime of an upper folder, which no
 * command can set. A change to a file that is there already is told by inotify.
 */
#pragma once

#include "store/layer.h"

/* Before the overlays in `mount_fds` are in use. Returns a descriptor, or a negative errno. */
int layer_watch_start(const struct layer *layer, const int *mount_fds);

/* While they are still mounted. `since_ns` is for the folders. In doubt, it says no. */
bool layer_watch_is_quiet(int watch_fd, const struct layer *layer, int64_t since_ns);
