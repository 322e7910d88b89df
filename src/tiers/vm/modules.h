/* Reads depmod's lists, for a guest that has no modprobe. In a name, "-" and "_" are the same. */
#pragma once

#include "base/pool.h"

#define MODULES_LIST_BYTES_MAX (16 * MIB)

/*
 * Adds the files that a module needs, in the order to load them, unless `files` has them. `list` is
 * modules.dep, or modules.builtin to ask only whether the module is there.
 */
bool modules_find(struct pool *pool, const char *list, const char *name, struct strings *files);

/* Adds the modules that modules.alias gives for a name. */
void modules_find_aliases(struct pool *pool, const char *list, const char *name,
			  struct strings *names);
