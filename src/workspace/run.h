/*
 * A run that has not been recorded yet. Its file in the store tells any other hutch process what to
 * judge the folders against, and is locked for as long as the run lives. The store must be locked.
 */
#pragma once

#include "workspace/store.h"

#define RUN_FORMAT_VERSION 1

enum run_list {
	RUN_LABEL,
	RUN_WRITABLE, /* the live folders that the command can change */
	RUN_GUARDED,  /* what it can't change there, though the user can */
	RUN_COPIED,   /* the same, but hutch carries the command's changes over */
	RUN_GRANTED,  /* host-run paths that the user has let it change */
	RUN_LATE,     /* covered since it began, as being the user's. That is only a guess */
	RUN_LIST_COUNT,
};

struct run {
	struct pool pool;
	uint64_t id;
	int fd;
	uint64_t baseline;    /* the manifest from before the changes that are to be recorded */
	uint64_t fingerprint; /* of its host-run files */
	int64_t ended_ns;     /* for a run that is over: no later change is its doing */
	struct strings lists[RUN_LIST_COUNT];
};

#define AUTO_RUN __attribute__((cleanup(run_close)))
#define RUN_CLOSED ((struct run){ .fd = -1, .ended_ns = INT64_MAX })

/* Leaves the file as it is. */
void run_close(struct run *run);

/* Writes the file, and takes its lock. */
int run_create(struct run *run, struct store *store, struct error *err);

int run_open(struct run *run, const struct store *store, uint64_t id, struct error *err);

/* Returns -EINVAL if it is damaged, and -EPROTO if it is of a later version. */
int run_parse(struct run *run, const struct text *text);

/* Another process may have moved the baseline. Each returns a negative errno on failure. */
int run_read_baseline(struct run *run);
int run_write_baseline(const struct run *run);

/* Copies the string. Once there is a file, that gets it too. */
void run_add(struct run *run, enum run_list list, const char *string);

/* Notes that it still lives, so that a later process can tell when it ended. */
void run_keep_alive(const struct run *run);

void run_remove(struct run *run, const struct store *store);

static inline bool run_is_live(const struct run *run)
{
	return run->ended_ns == INT64_MAX;
}

/* Under --cow, it may have no live folder. */
static inline bool run_can_write(const struct run *run)
{
	return run->lists[RUN_WRITABLE].count > 0;
}

/* The item of a list that is or holds `path`; or NULL. */
const char *run_holder(const struct run *run, enum run_list list, const char *path);

/* Whether no cover keeps the command from changing a path. The innermost item decides. */
bool run_can_change(const struct run *run, const char *path);
