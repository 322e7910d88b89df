/*
 * A package cache is a read-only share beneath an overlay, so the command can change what it sees
 * and never the host's. Writes go to the folder `text` in the step's `layer`, or with no layer to
 * the scratch tmpfs. No run fails for want of an overlay: the cache then starts empty.
 */
#pragma once

#include "init/root_state.h"

/* For init, with no heap. Returns a detached mount. Root's supervisor sends the share, and then the
 * layer if there is one. */
int cache_mount(const struct root *root, const struct step *cache, bool is_lasting,
		struct error *err);

int cache_clone_layer(const struct step *cache, struct error *err);
