/*
 * The ids that a traced process believes it has. They are kept in its soft RLIMIT_LOCKS, which the
 * kernel doesn't use, but hands on at fork and exec. The limit holds the effective ids, for any
 * tracer to see, and an index into the table of the process's own tracer. Threads share their ids.
 */
#pragma once

#include <sys/resource.h>

#include "rootfs/sudo/account.h"

#define FAKE_IDS_RLIMIT RLIMIT_LOCKS
#define ID_UNCHANGED UINT32_MAX
#define FAKE_IDS_TABLE_MAX 16384

enum id_kind {
	USER_IDS,
	GROUP_IDS
};

struct owner {
	uint32_t uid, gid;
};

/* It has no padding, so two can be compared as bytes. */
struct fake_ids {
	struct id_set {
		uint32_t real, effective, saved, fs;
	} of[2];                     /* by enum id_kind */
	uint32_t keeps_capabilities; /* PR_SET_KEEPCAPS, while it was root */
	uint32_t group_count;
	uint32_t groups[ACCOUNT_GROUPS_MAX]; /* zero past the count */
};

struct fake_ids_table {
	struct fake_ids *items; /* with room for FAKE_IDS_TABLE_MAX */
	size_t count;
	struct owner untraced; /* the sandbox's user */
};

/* Root, for a process that has been given none. */
const struct fake_ids *fake_ids_get(const struct fake_ids_table *table, pid_t pid);
int fake_ids_set(struct fake_ids_table *table, pid_t pid, const struct fake_ids *ids);

/* The effective ids of any process in the sandbox. */
struct owner fake_ids_effective(const struct fake_ids_table *table, pid_t pid);

static inline bool fake_ids_are_privileged(const struct fake_ids *ids)
{
	return ids->of[USER_IDS].effective == 0 || ids->keeps_capabilities;
}
