#include "net/wire/package_index.h"

#include <stdlib.h>
#include <time.h>

#define TIME_BYTES_MAX 40

/* Returns what follows the time, or NULL. */
static const char *read_time(const char *text, const char *format, uint64_t *time_s)
{
	struct tm parts = { 0 };
	const char *rest = strptime(text, format, &parts);
	time_t seconds = rest ? timegm(&parts) : 0;
	*time_s = (uint64_t)seconds;
	return seconds > 0 ? rest : NULL;
}

uint64_t time_from_http(const char *text)
{
	uint64_t time_s;
	const char *rest = read_time(text, "%a, %d %b %Y %H:%M:%S GMT", &time_s);
	return rest && !rest[0] ? time_s : TIME_UNKNOWN;
}

uint64_t time_from_json(struct cursor value)
{
	char text[TIME_BYTES_MAX + 1] = "";
	struct cursor string = json_scan_string(value);
	memcpy(text, string.at, min_u64(string.left, TIME_BYTES_MAX));
	uint64_t time_s;
	const char *rest = read_time(text, "%Y-%m-%dT%H:%M:%S", &time_s);
	if (!rest || string.left > TIME_BYTES_MAX)
		return TIME_UNKNOWN;
	rest += strspn(rest, ".0123456789");
	return same(rest, "Z") || same(rest, "+00:00") ? time_s : TIME_UNKNOWN;
}

bool releases_add(struct pool *pool, struct releases *releases, struct release release)
{
	struct release *items =
		releases->count < INDEX_RELEASES_MAX
			? pool_grow(pool, releases->items, releases->count, sizeof(release))
			: NULL;
	if (!items)
		return false;
	items[releases->count++] = release;
	releases->items = items;
	return true;
}

static int compare_releases(const void *left, const void *right)
{
	const struct release *a = left, *b = right;
	if (a->version.left != b->version.left)
		return a->version.left < b->version.left ? -1 : 1;
	return memcmp(a->version.at, b->version.at, a->version.left)
		       ?: (a->time_s > b->time_s) - (a->time_s < b->time_s);
}

void releases_sort(struct releases *releases)
{
	if (releases->count > 0)
		qsort(releases->items, releases->count, sizeof(*releases->items), compare_releases);
}

const struct release *releases_find(const struct releases *releases, struct cursor version)
{
	struct release wanted = { version, 0 };
	size_t low = 0;
	for (size_t high = releases->count; low < high;) {
		size_t middle = low + (high - low) / 2;
		if (compare_releases(&releases->items[middle], &wanted) < 0)
			low = middle + 1;
		else
			high = middle;
	}
	if (low == releases->count)
		return NULL;
	wanted.time_s = releases->items[low].time_s;
	return compare_releases(&releases->items[low], &wanted) == 0 ? &releases->items[low] : NULL;
}

uint64_t releases_first_time(const struct releases *releases)
{
	uint64_t first_s = TIME_UNKNOWN;
	for (size_t i = 0; i < releases->count; i++)
		first_s = min_u64(first_s, releases->items[i].time_s);
	return first_s;
}

struct version_text version_text(struct cursor version)
{
	struct version_text copy = { "" };
	memcpy(copy.text, version.at, min_u64(version.left, INDEX_VERSION_BYTES_MAX));
	return copy;
}
