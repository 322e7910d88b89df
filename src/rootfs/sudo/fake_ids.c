#include "rootfs/sudo/fake_ids.h"

#define MARK UINT64_C(0x68) /* the top byte, which also keeps the limit high */
#define MARK_SHIFT 56
#define PLACE_SHIFT 32
#define PLACE_MASK 0xffffff
#define UID_SHIFT 16
#define LARGE_ID                                                                                   \
	0xffff /* stands for any that doesn't fit. Only the sandbox's user is likely to.           \
		*/

static bool read_limit(pid_t pid, uint64_t *value)
{
	struct rlimit limit = { 0 };
	prlimit(pid, PERSONA_LIMIT, NULL, &limit);
	*value = limit.rlim_cur;
	return *value >> MARK_SHIFT == MARK;
}

const struct persona *persona_of(const struct personas *personas, pid_t pid)
{
	static const struct persona ROOT;
	uint64_t value;
	size_t place = read_limit(pid, &value) ? value >> PLACE_SHIFT & PLACE_MASK : SIZE_MAX;
	return place < personas->count ? &personas->table[place] : &ROOT;
}

int persona_give(struct personas *personas, pid_t pid, const struct persona *persona)
{
	uint64_t place = 0;
	while (place < personas->count &&
	       memcmp(&personas->table[place], persona, sizeof(*persona)) != 0)
		place++;
	if (place == PERSONAS_MAX)
		return -EAGAIN;
	if (place == personas->count)
		personas->table[personas->count++] = *persona;
	uint64_t uid = min_u64(persona->ids[USER_IDS][ID_EFFECTIVE], LARGE_ID),
		 gid = min_u64(persona->ids[GROUP_IDS][ID_EFFECTIVE], LARGE_ID);
	struct rlimit limit = { MARK << MARK_SHIFT | place << PLACE_SHIFT | uid << UID_SHIFT | gid,
				RLIM_INFINITY };
	return prlimit(pid, PERSONA_LIMIT, &limit, NULL) < 0 ? -errno : 0;
}

struct owner persona_seen(const struct personas *personas, pid_t pid)
{
	uint64_t value;
	if (!read_limit(pid, &value))
		return personas->untraced;
	uint32_t uid = value >> UID_SHIFT & LARGE_ID, gid = value & LARGE_ID;
	return (struct owner){ uid == LARGE_ID ? personas->untraced.uid : uid,
			       gid == LARGE_ID ? personas->untraced.gid : gid };
}

static bool may_take(const struct persona *persona, int kind, uint32_t id)
{
	const uint32_t *ids = persona->ids[kind];
	return id == PERSONA_UNCHANGED || persona_is_privileged(persona) || id == ids[ID_REAL] ||
	       id == ids[ID_EFFECTIVE] || id == ids[ID_SAVED];
}

int persona_set_three(struct persona *persona, int kind, uint32_t real, uint32_t effective,
		      uint32_t saved)
{
	const uint32_t wanted[] = { real, effective, saved };
	for (size_t role = 0; role < COUNT_OF(wanted); role++)
		if (!may_take(persona, kind, wanted[role]))
			return -EPERM;
	uint32_t *ids = persona->ids[kind];
	for (size_t role = 0; role < COUNT_OF(wanted); role++)
		ids[role] = wanted[role] == PERSONA_UNCHANGED ? ids[role] : wanted[role];
	ids[ID_FILES] = ids[ID_EFFECTIVE];
	return 0;
}

int persona_set_two(struct persona *persona, int kind, uint32_t real, uint32_t effective)
{
	const uint32_t *ids = persona->ids[kind];
	if (real == ids[ID_SAVED] && real != ids[ID_REAL] && real != ids[ID_EFFECTIVE] &&
	    !persona_is_privileged(persona))
		return -EPERM;
	uint32_t saved = PERSONA_UNCHANGED;
	if (real != PERSONA_UNCHANGED ||
	    (effective != PERSONA_UNCHANGED && effective != ids[ID_REAL]))
		saved = effective == PERSONA_UNCHANGED ? ids[ID_EFFECTIVE] : effective;
	return persona_set_three(persona, kind, real, effective, saved);
}

int persona_set_one(struct persona *persona, int kind, uint32_t id)
{
	const uint32_t *ids = persona->ids[kind];
	if (id == ids[ID_EFFECTIVE] && id != ids[ID_REAL] && id != ids[ID_SAVED] &&
	    !persona_is_privileged(persona))
		return -EPERM;
	uint32_t others = persona_is_privileged(persona) ? id : PERSONA_UNCHANGED;
	return id == PERSONA_UNCHANGED ? -EINVAL
				       : persona_set_three(persona, kind, others, id, others);
}

uint32_t persona_set_files(struct persona *persona, int kind, uint32_t id)
{
	uint32_t before = persona->ids[kind][ID_FILES];
	if (id != PERSONA_UNCHANGED && may_take(persona, kind, id))
		persona->ids[kind][ID_FILES] = id;
	return before;
}

void persona_exec(struct persona *persona)
{
	persona->keeps_capabilities = false;
	for (int kind = USER_IDS; kind <= GROUP_IDS; kind++)
		persona->ids[kind][ID_SAVED] = persona->ids[kind][ID_FILES] =
			persona->ids[kind][ID_EFFECTIVE];
}
