/* Small definitions that every module uses. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define PRINTF_LIKE(format_at, first_at) __attribute__((format(printf, format_at, first_at)))

#if defined(__SANITIZE_ADDRESS__)
#define IS_SANITIZED true
#else
#define IS_SANITIZED false
#endif

#define KIB (UINT64_C(1) << 10)
#define MIB (UINT64_C(1) << 20)

static inline bool same(const char *a, const char *b)
{
	return strcmp(a, b) == 0;
}

/* Returns what follows `prefix` in `text`, or NULL if `text` does not begin with it. */
static inline const char *after_prefix(const char *text, const char *prefix)
{
	size_t size = strlen(prefix);
	return strncmp(text, prefix, size) == 0 ? text + size : NULL;
}

static inline bool ends_with(const char *text, const char *suffix)
{
	size_t size = strlen(text), suffix_size = strlen(suffix);
	return size >= suffix_size && same(text + size - suffix_size, suffix);
}

/* `list` ends with NULL. */
static inline bool listed(const char *const *list, const char *text)
{
	for (; *list; list++)
		if (same(*list, text))
			return true;
	return false;
}

static inline uint64_t min_u64(uint64_t a, uint64_t b)
{
	return a < b ? a : b;
}

static inline uint64_t max_u64(uint64_t a, uint64_t b)
{
	return a > b ? a : b;
}

/* How far `a` lies above `b`; zero if it doesn't. */
static inline uint64_t excess(uint64_t a, uint64_t b)
{
	return a > b ? a - b : 0;
}

/* `digit` is hexadecimal. */
static inline int hex_value(int digit)
{
	return digit <= '9' ? digit - '0' : (digit | ' ') - 'a' + 10;
}
