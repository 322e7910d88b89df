/* What a checkpoint takes, and for how long it is kept. docs/undo.md states each of these. */
#pragma once

#include "base/util.h"

#define BOUND_FILE_BYTES (256 * MIB) /* git's own files may be larger */
#define BOUND_CHECKPOINT_BYTES (4096 * MIB)

#define BOUND_IGNORED_BYTES (64 * MIB) /* for one folder that git ignores */
#define BOUND_IGNORED_FOLDER_FILES 2000
#define BOUND_ALL_IGNORED_BYTES (256 * MIB)
#define BOUND_ALL_IGNORED_FILES 4000

#define BOUND_AGE_DAYS 14
#define BOUND_STORES_BYTES (10240 * MIB) /* for all projects together */
