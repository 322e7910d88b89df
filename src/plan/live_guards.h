/*
 * The guards of a sandbox that stands. They start as the plan's. The watcher asks for more when the
 * user saves a secret, and a lasting sandbox renews them before each command; see renewal.h.
 */
#pragma once

#include "plan/core/plan.h"

struct live_guards {
	const struct plan *plan;
	struct pool pool;
	struct layout layout;
	struct guarded guarded;
	struct plan_lasting lasting; /* the plan's, with the shares that came later */
};

/* `files` has pairs of a path inside and a text, to write before the covers are laid. */

int live_guards_open(struct live_guards *live, const struct plan *plan, struct error *err);

/* Whether a cover would add nothing. */
bool live_guards_have(const struct live_guards *live, const struct step *cover);

/* Adds one guard, for a file. Its strings are copied. */
void live_guards_add(struct live_guards *live, struct guard guard, struct pool *pool,
		     struct strings *files);

/* Copies in the share that `trial` has at `path`, with its guards. Nothing may lie there yet. */
void live_guards_take_share(struct live_guards *live, const struct plan *trial, const char *path);

/* Adds the files that describe the guards: the guide, and git's lists of what to ignore. */
void live_guards_describe(const struct live_guards *live, struct pool *pool, struct strings *files);

void live_guards_close(struct live_guards *live);

static inline void files_add(struct pool *pool, struct strings *files, const char *path,
			     const char *text)
{
	strings_add(pool, files, path);
	strings_add(pool, files, text);
}
