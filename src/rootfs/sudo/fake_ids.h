/*
 * The ids that a traced process believes it has. They are kept in its soft RLIMIT_LOCKS, which the
 * kernel doesn't use, but hands on at fork and exec. The limit holds the effective ids, for any
 * tracer to see, and a place in the table of the process's own tracer. Threads share one persona.
 */
#pragma once

#include <sys/resource.h>

#include "rootfs/sudo/account.h"

#define PERSONA_LIMIT RLIMIT_LOCKS
#define PERSONA_UNCHANGED UINT32_MAX
#define PERSONAS_MAX 16384

enum {
	USER_IDS,
	GROUP_IDS
};
enum {
	ID_REAL,
	ID_EFFECTIVE,
	ID_SAVED,
	ID_FILES,
	ID_ROLES
};

struct owner {
	uint32_t uid, gid;
};

/* It has no padding, so two can be compared as bytes. */
struct persona {
	uint32_t ids[2][ID_ROLES];
	uint32_t keeps_capabilities; /* PR_SET_KEEPCAPS, while it was root */
	uint32_t group_count;
	uint32_t groups[ACCOUNT_GROUPS_MAX]; /* zero past the count */
};

struct personas {
	struct persona *table; /* with room for PERSONAS_MAX */
	size_t count;
	struct owner untraced; /* the sandbox's user */
};

/* Root, for a process that has been given none. */
const struct persona *persona_of(const struct personas *personas, pid_t pid);
int persona_give(struct personas *personas, pid_t pid, const struct persona *persona);

/* The effective ids of any process in the sandbox. */
struct owner persona_seen(const struct personas *personas, pid_t pid);

static inline bool persona_is_privileged(const struct persona *persona)
{
	return persona->ids[USER_IDS][ID_EFFECTIVE] == 0 || persona->keeps_capabilities;
}

/* The kernel's rules for setresuid(), setreuid(), setuid() and setfsuid(), or those for groups. */
int persona_set_three(struct persona *persona, int kind, uint32_t real, uint32_t effective,
		      uint32_t saved);
int persona_set_two(struct persona *persona, int kind, uint32_t real, uint32_t effective);
int persona_set_one(struct persona *persona, int kind, uint32_t id);
uint32_t persona_set_files(struct persona *persona, int kind, uint32_t id);

void persona_exec(struct persona *persona);
