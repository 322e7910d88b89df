/* The value of --inherit: PATH[:DEST][#KEY,...]. */
#pragma once

#include "policy/policy.h"

struct inherit {
	const char *source, *dest; /* as typed; each begins with "/" or "~/" */
	struct strings keys;       /* see settings_filter() */
	bool is_moved;             /* the source is the user's own, wherever it lies */
	bool is_typed;             /* on the command line, where what names nothing is a slip */
	bool is_pattern;           /* a `dest` of its own is then the folder for the matches */
};

int inherit_parse(struct pool *pool, const char *value, struct inherit *out, struct error *err);

/* Where a variable such as CODEX_HOME has moved a path that a profile names; or NULL. */
const char *inherit_moved_path(struct pool *pool, const char *typed);

static inline bool inherit_is_anchored(const char *path)
{
	return path[0] == '/' || after_prefix(path, "~/");
}
