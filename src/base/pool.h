/*
 * Allocations that are freed together. Running out of memory sets `failed` and yields an empty
 * string or a shorter list: check pool_check() before acting on anything built in a pool.
 */
#pragma once

#include "base/error.h"
#include "base/text.h"

struct pool {
	struct pool_block *blocks;
	bool failed;
	int transient_error; /* the first that pool_note() was told of, or 0 */
	const char *transient_error_path;
};

/* A list of strings. Once it has an item, `items` ends with NULL. */
struct strings {
	const char **items;
	size_t count;
};

#define AUTO_POOL __attribute__((cleanup(pool_free)))

void pool_free(struct pool *pool);
int pool_check(const struct pool *pool, struct error *err);

/*
 * For code that takes a failed look at `path` to mean that nothing is there. If `status` is a
 * transient error, pool_check() fails from now on. Returns `status`.
 */
int pool_note(struct pool *pool, int status, const char *path);

/* Zeroed memory, or NULL. */
void *pool_alloc(struct pool *pool, size_t size);

/* Returns the array `items`, moved if need be, with two zeroed items after `count`; or NULL.
 * With NULL for `items`, it makes a new one. */
void *pool_grow(struct pool *pool, void *items, size_t count, size_t item_size);

const char *pool_copy(struct pool *pool, const char *bytes, size_t size);
const char *pool_string(struct pool *pool, const char *string);
const char *pool_text(struct pool *pool, const struct text *text);
const char *pool_printf(struct pool *pool, const char *format, ...) PRINTF_LIKE(2, 3);
const char *pool_vprintf(struct pool *pool, const char *format, va_list args) PRINTF_LIKE(2, 0);

/* Keeps the pointer, not a copy. */
void strings_add(struct pool *pool, struct strings *list, const char *string);

/* Adds `string` unless the list has it, and says whether it was new. */
bool strings_add_new(struct pool *pool, struct strings *list, const char *string);

bool strings_have(const struct strings *list, const char *string);
void strings_sort(struct strings *list);
