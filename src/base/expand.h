/* Finds the paths that a shell-style pattern matches. The tree that it walks is untrusted. */
#pragma once

#include "base/pool.h"

#define EXPAND_MATCHES_MAX 8000
#define EXPAND_DEPTH_MAX 128

bool expand_has_pattern(const char *text);

/*
 * Adds each match of `pattern`, which is relative to `folder`, to `matches`. Unlike glob(3), a
 * wildcard matches a leading dot, "**" stands for any number of folders (links to folders are not
 * among them), and a folder that can't be listed is an error: it could hold a match.
 */
int expand_pattern(struct pool *pool, const char *folder, const char *pattern,
		   struct strings *matches, struct error *err);
