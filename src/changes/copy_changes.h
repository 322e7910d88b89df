/*
 * Processes may have a layer's files open or mapped, so a layer that is in use can't be sealed.
 * What has changed in it since its last copy is copied instead, into a layer that lies on that one.
 */
#pragma once

#include "base/json.h"

/*
 * `before` has the stamps that the last copy left, or is empty; `after` gets the new ones. Returns
 * whether anything has changed, or a negative errno.
 */
int copy_changes(int layer_fd, const json_t *before, json_t *after, int to_fd);
