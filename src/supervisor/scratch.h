/* Rewrites hutch's own files in a sandbox that stands: its guide, and the private copies. */
#pragma once

#include "base/pool.h"

struct supervisor;

/* `files` has pairs of a path inside and a text. */
int scratch_write_files(const struct supervisor *supervisor, const struct strings *files,
			struct error *err);
