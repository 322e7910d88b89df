#include "tiers/guest/config.h"

#include <inttypes.h>
#include <stdlib.h>

enum part {
	PART_NUMBERS = GUEST_LIST_COUNT,
	PART_PATHS,
	PART_COUNT
};

void guest_config_pack(const struct guest_config *config, struct text *out)
{
	AUTO_POOL struct pool pool = { 0 };
	struct strings parts[PART_COUNT] = { 0 };
	memcpy(parts, config->lists, sizeof(config->lists));
	for (size_t i = 0; i < GUEST_NUMBER_COUNT; i++)
		strings_add(&pool, &parts[PART_NUMBERS],
			    pool_printf(&pool, "%" PRIu64, config->numbers[i]));
	for (size_t i = 0; i < GUEST_PATH_COUNT; i++)
		strings_add(&pool, &parts[PART_PATHS], config->paths[i] ?: "");
	lists_pack(parts, PART_COUNT, out);
	out->failed |= pool.failed;
}

bool guest_config_unpack(struct pool *pool, const struct text *text, struct guest_config *config)
{
	struct strings parts[PART_COUNT] = { 0 };
	if (!lists_unpack(pool, text, parts, PART_COUNT) || pool->failed ||
	    parts[PART_NUMBERS].count != GUEST_NUMBER_COUNT ||
	    parts[PART_PATHS].count != GUEST_PATH_COUNT)
		return false;
	memcpy(config->lists, parts, sizeof(config->lists));
	for (size_t i = 0; i < GUEST_NUMBER_COUNT; i++)
		config->numbers[i] = strtoull(parts[PART_NUMBERS].items[i], NULL, 10);
	for (size_t i = 0; i < GUEST_PATH_COUNT; i++)
		config->paths[i] =
			parts[PART_PATHS].items[i][0] ? parts[PART_PATHS].items[i] : NULL;
	return true;
}
