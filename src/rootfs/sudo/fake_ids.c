#include "rootfs/sudo/fake_ids.h"

#define MARK UINT64_C(0x68) /* the top byte, which also keeps the limit high */
#define MARK_SHIFT 56
#define INDEX_SHIFT 32
#define INDEX_MASK 0xffffff
#define UID_SHIFT 16

/* Stands for any id that doesn't fit. Only the sandbox's user is likely to have one. */
#define LARGE_ID 0xffff

static bool read_limit(pid_t pid, uint64_t *value)
{
	struct rlimit limit = { 0 };
	prlimit(pid, FAKE_IDS_RLIMIT, NULL, &limit);
	*value = limit.rlim_cur;
	return *value >> MARK_SHIFT == MARK;
}

const struct fake_ids *fake_ids_get(const struct fake_ids_table *table, pid_t pid)
{
	static const struct fake_ids ROOT;
	uint64_t value;
	size_t index = read_limit(pid, &value) ? value >> INDEX_SHIFT & INDEX_MASK : SIZE_MAX;
	return index < table->count ? &table->items[index] : &ROOT;
}

int fake_ids_set(struct fake_ids_table *table, pid_t pid, const struct fake_ids *ids)
{
	uint64_t index = 0;
	while (index < table->count && memcmp(&table->items[index], ids, sizeof(*ids)) != 0)
		index++;
	if (index == FAKE_IDS_TABLE_MAX)
		return -EAGAIN;
	if (index == table->count)
		table->items[table->count++] = *ids;
	uint64_t uid = min_u64(ids->of[USER_IDS].effective, LARGE_ID),
		 gid = min_u64(ids->of[GROUP_IDS].effective, LARGE_ID);
	struct rlimit limit = { MARK << MARK_SHIFT | index << INDEX_SHIFT | uid << UID_SHIFT | gid,
				RLIM_INFINITY };
	return prlimit(pid, FAKE_IDS_RLIMIT, &limit, NULL) < 0 ? -errno : 0;
}

struct owner fake_ids_effective(const struct fake_ids_table *table, pid_t pid)
{
	uint64_t value;
	if (!read_limit(pid, &value))
		return table->untraced;
	uint32_t uid = value >> UID_SHIFT & LARGE_ID, gid = value & LARGE_ID;
	return (struct owner){ uid == LARGE_ID ? table->untraced.uid : uid,
			       gid == LARGE_ID ? table->untraced.gid : gid };
}
