/* The reply of git LFS's batch API, which says where each object goes, and with which headers. */
#pragma once

#include "base/cursor.h"
#include "base/text.h"
#include "net/rules/host.h"

#define LFS_BATCH_BYTES_MAX (4 * MIB)

/*
 * Writes the reply with `authorization` in place of each that is meant for `server` itself. Returns
 * false, and writes nothing, if it has none.
 */
bool lfs_replace_authorization(struct cursor reply, const struct target *server,
			       const char *authorization, struct text *out);
