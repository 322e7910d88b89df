/*
 * The path of a URL, as rules see it. Servers differ over escapes, backslashes and semicolons, so a
 * path is read both by the standard and as lenient servers would read it.
 */
#pragma once

#include "base/pool.h"

#define URLPATH_DECODINGS_MAX 3

struct urlpath {
	const char *exact; /* normalised by RFC 3986; this is what is forwarded */
	const char *loose; /* wholly decoded, with no parameters or empty segments */
	const char *cut;   /* the same, up to any "?" or "#" that decoding brought out */
};

/* `text` begins with a slash and has no query. Fails if a server might read it in yet another way.
 */
bool urlpath_read(struct pool *pool, const char *text, size_t size, struct urlpath *path);

/* In the pattern, "*" stands for any bytes, slashes too. Every reading must match. */
bool urlpath_surely_matches(const struct urlpath *path, const struct urlpath *pattern);

/* Any reading may match, in any case, and with or without a final slash. */
bool urlpath_may_match(struct pool *pool, const struct urlpath *path,
		       const struct urlpath *pattern);
