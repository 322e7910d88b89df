/*
 * Saves a list of names that was slow to get from a file or folder, for as long as that is
 * unchanged. No one can set a ctime, so it is a sound key. A failure only makes the next look-up
 * slower.
 */
#pragma once

#include <sys/stat.h>

#include "base/pool.h"

#define MEMO_BYTES_MAX (4 * MIB)

struct memo {
	const char *folder;  /* where lists are kept, out of any sandbox's reach; or NULL */
	const char *subject; /* the path that the list was got from */
	struct stat st;
	bool is_settled; /* it can't change from now on without its ctime changing too */
};

/* Looks at the subject. Call this before reading it. Returns a negative errno on failure. */
int memo_start(struct memo *memo, const char *folder, const char *subject);

bool memo_is_current(const struct memo *memo);
bool memo_load(struct pool *pool, const struct memo *memo, struct strings *list);
void memo_save(const struct memo *memo, const struct strings *list);

/* Reads a saved list, which must begin and end with `line`. */
bool memo_parse(struct pool *pool, const struct text *text, const char *line, struct strings *list);
