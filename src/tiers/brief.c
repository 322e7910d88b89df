#include "tiers/brief.h"

#include <inttypes.h>
#include <stdlib.h>

enum part {
	PART_NUMBERS = BRIEF_LIST_COUNT,
	PART_PATHS,
	PART_COUNT
};

void brief_pack(const struct brief *brief, struct text *out)
{
	AUTO_POOL struct pool pool = { 0 };
	struct strings parts[PART_COUNT] = { 0 };
	memcpy(parts, brief->lists, sizeof(brief->lists));
	for (size_t i = 0; i < BRIEF_NUMBER_COUNT; i++)
		strings_add(&pool, &parts[PART_NUMBERS],
			    pool_printf(&pool, "%" PRIu64, brief->numbers[i]));
	for (size_t i = 0; i < BRIEF_PATH_COUNT; i++)
		strings_add(&pool, &parts[PART_PATHS], brief->paths[i] ?: "");
	parcel_pack(parts, PART_COUNT, out);
	out->failed |= pool.failed;
}

bool brief_unpack(struct pool *pool, const struct text *text, struct brief *brief)
{
	struct strings parts[PART_COUNT] = { 0 };
	if (!parcel_unpack(pool, text, parts, PART_COUNT) || pool->failed ||
	    parts[PART_NUMBERS].count != BRIEF_NUMBER_COUNT ||
	    parts[PART_PATHS].count != BRIEF_PATH_COUNT)
		return false;
	memcpy(brief->lists, parts, sizeof(brief->lists));
	for (size_t i = 0; i < BRIEF_NUMBER_COUNT; i++)
		brief->numbers[i] = strtoull(parts[PART_NUMBERS].items[i], NULL, 10);
	for (size_t i = 0; i < BRIEF_PATH_COUNT; i++)
		brief->paths[i] = parts[PART_PATHS].items[i][0] ? parts[PART_PATHS].items[i] : NULL;
	return true;
}
