/*
 * Carries a tree between two processes that see different roots. The sender passes a descriptor for
 * each entry, and the receiver makes its like. Either tree may be hostile, and may change
 * meanwhile: no link in it is followed, and no device, socket, owner or setuid bit is carried.
 */
#pragma once

#include "base/error.h"

#define COPY_STREAM_DEPTH_MAX 256

/* `fd` is the top, opened with O_PATH. `own_fds` is /proc/self/fd. Errors go to the receiver too.
 */
int copy_stream_send(int channel_fd, int own_fds, int fd, const char *path, struct error *err);

/*
 * Makes the top as `name` in that folder. A folder that is there already is added to, but `to_host`
 * not a .git folder. Returns 1, with a warning, if it has made what the host's programs may run.
 */
int copy_stream_receive(int channel_fd, int folder_fd, const char *name, const char *path,
			bool to_host, struct error *err);
