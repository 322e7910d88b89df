/*
 * Processes may have a layer's files open or mapped, so a layer that is in use can't be sealed.
 * What has changed in it since its last copy is copied instead, into a layer that lies on that one.
 */
#pragma once

#include "store/layer.h"

/*
 * `before` has the stamps that the last copy left, or is NULL; `after` gets the new ones. Returns
 * whether anything has changed, or a negative errno: -ESTALE if the last copy can't be built on.
 */
int copy_changes(const struct layer *layer, const json_t *before, json_t *after, int to_fd);

/* Where the copies have a whiteout and the host has nothing: its mtime, under a key like "0/a/b".
 */
json_t *copy_find_hidden(const json_t *stamps);
