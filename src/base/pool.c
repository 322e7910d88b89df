#include "base/pool.h"

#include <stdlib.h>

#define FIRST_ITEMS 8

/* Small allocations share a block, but not where a sanitizer checks the bounds of each. */
#define BLOCK_BYTES_MIN 256
#if !defined(__has_feature)
#define __has_feature(name) false /* NOLINT(*reserved-identifier, cert-dcl*): only Clang has it */
#endif
#define BLOCK_BYTES_MAX (IS_SANITIZED || __has_feature(address_sanitizer) ? 0 : 4 * KIB)

struct pool_block {
	struct pool_block *next;
	size_t size, used;
	max_align_t data[];
};

void pool_free(struct pool *pool)
{
	while (pool->blocks) {
		struct pool_block *block = pool->blocks;
		pool->blocks = block->next;
		free(block);
	}
	pool->transient_error = 0;
}

int pool_check(const struct pool *pool, struct error *err)
{
	if (pool->transient_error < 0)
		return fail(err, pool->transient_error, "inspect %s", pool->transient_error_path);
	return pool->failed ? fail(err, -ENOMEM, "go on") : 0;
}

int pool_note(struct pool *pool, int status, const char *path)
{
	if (pool->transient_error == 0 && error_is_transient(status)) {
		pool->transient_error = status;
		pool->transient_error_path = pool_string(pool, path);
	}
	return status;
}

/* One that is used up at once goes behind the first, which may still have room. */
static struct pool_block *add_block(struct pool *pool, size_t size)
{
	struct pool_block **link = &pool->blocks;
	size_t usual = min_u64(*link ? (*link)->size * 2 : BLOCK_BYTES_MIN, BLOCK_BYTES_MAX);
	if (size <= usual / 4)
		size = usual;
	else if (*link)
		link = &(*link)->next;
	struct pool_block *block = size < SIZE_MAX / 2 ? calloc(1, sizeof(*block) + size) : NULL;
	if (block) {
		*block = (struct pool_block){ *link, size };
		*link = block;
	}
	return block;
}

void *pool_alloc(struct pool *pool, size_t size)
{
	struct pool_block *block = pool->blocks;
	if (!block || size >= excess(block->size, block->used))
		block = add_block(pool, size);
	if (!block) {
		pool->failed = true;
		return NULL;
	}
	char *data = (char *)block->data + block->used;
	block->used += (size / _Alignof(max_align_t) + 1) * _Alignof(max_align_t);
	return data;
}

void *pool_grow(struct pool *pool, void *items, size_t count, size_t item_size)
{
	/* The capacity is not stored: it doubles whenever the count reaches a power of two. */
	bool full = count >= FIRST_ITEMS && (count & (count - 1)) == 0;
	if (items && !full)
		return items;

	void *larger = pool_alloc(pool, (max_u64(count * 2, FIRST_ITEMS) + 1) * item_size);
	if (larger && items)
		memcpy(larger, items, count * item_size);
	return larger;
}

const char *pool_copy(struct pool *pool, const char *bytes, size_t size)
{
	char *copy = pool_alloc(pool, size + 1);
	if (!copy)
		return "";
	memcpy(copy, bytes, size);
	return copy;
}

const char *pool_string(struct pool *pool, const char *string)
{
	return pool_copy(pool, string, strlen(string));
}

const char *pool_text(struct pool *pool, const struct text *text)
{
	pool->failed |= text->failed;
	return pool_copy(pool, text_string(text), text->size);
}

const char *pool_vprintf(struct pool *pool, const char *format, va_list args)
{
	AUTO_TEXT struct text text = { 0 };
	text_vprintf(&text, format, args);
	return pool_text(pool, &text);
}

const char *pool_printf(struct pool *pool, const char *format, ...)
{
	va_list args;
	va_start(args, format);
	const char *string = pool_vprintf(pool, format, args);
	va_end(args);
	return string;
}

void strings_add(struct pool *pool, struct strings *list, const char *string)
{
	const char **items = pool_grow(pool, list->items, list->count, sizeof(*items));
	if (!items)
		return;
	items[list->count++] = string;
	list->items = items;
}

bool strings_add_new(struct pool *pool, struct strings *list, const char *string)
{
	if (strings_have(list, string))
		return false;
	strings_add(pool, list, string);
	return true;
}

bool strings_have(const struct strings *list, const char *string)
{
	for (size_t i = 0; i < list->count; i++)
		if (same(list->items[i], string))
			return true;
	return false;
}

static int compare_strings(const void *a, const void *b)
{
	return strcmp(*(const char *const *)a, *(const char *const *)b);
}

void strings_sort(struct strings *list)
{
	if (list->count > 0)
		qsort(list->items, list->count, sizeof(*list->items), compare_strings);
}
