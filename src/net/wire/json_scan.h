/*
 * Walks JSON in place, for documents too large to load. A value is the bytes that spell it. Only
 * the level that is walked is checked; beneath it, strings and brackets are merely paired.
 */
#pragma once

#include "base/cursor.h"
#include "base/text.h"

struct json_scan {
	struct cursor key;   /* of an object's member: between its quotes, with any escapes */
	struct cursor value; /* of that member, or an array's item */
	bool failed;

	/* Private. */
	struct cursor rest;
	int closer;
	bool has_begun;
};

struct json_scan json_scan_object(struct cursor value);
struct json_scan json_scan_array(struct cursor value);

/* Returns false at the end, which is a bad one if `failed` is set. */
bool json_scan_next(struct json_scan *scan);

/* The value of an object's first member of that name; or no bytes. */
struct cursor json_scan_find(struct cursor object, const char *key);

/* What is between a string's quotes, with any escapes; or no bytes, if it is no string. */
struct cursor json_scan_string(struct cursor value);

/* Begins the next member or item of the object or array that `out` ends in. */
void json_scan_put_key(const struct json_scan *scan, struct text *out);

/* The same, with its value. */
void json_scan_put(const struct json_scan *scan, struct text *out);

static inline bool span_is(struct cursor span, const char *text)
{
	return cursor_skip(&span, text) && span.left == 0;
}

static inline void span_put(struct cursor span, struct text *out)
{
	text_add(out, (const char *)span.at, span.left);
}
