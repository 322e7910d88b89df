/*
 * Files that have been taken out of a project, in aside/ of the state folder. Each lies under the
 * digest of its path and its content, and DIGEST.about says what it is. None expires.
 */
#pragma once

#include "workspace/store.h"

#define ASIDE_FOLDER "aside"
#define ASIDE_ABOUT ".about"

enum aside_state {
	ASIDE_NONE,
	ASIDE_DISARMED, /* by the watch */
	ASIDE_CONFLICT, /* undo has kept the user's file, and this is the other side */
	ASIDE_ACCEPTED,
	ASIDE_REPLACED, /* by one that was accepted */
};

struct aside {
	enum aside_state state;
	const char *path;
	const char *what; /* as in "editor settings" */
	const char *kept_at;
	mode_t mode;
	int64_t time_ns;
};

/* Its state is ASIDE_NONE if there is no such file. */
struct aside aside_find(struct pool *pool, const char *state_folder, const char *digest);

/* Fills in `kept_at` and `time_ns`. When this returns, the file survives a crash of the machine. */
int aside_save(struct pool *pool, const char *state_folder, struct aside *aside,
	       const struct text *content, struct error *err);

/* Removes those that are older than that. Returns the bytes that this frees. */
uint64_t aside_prune(const char *state_folder, uint64_t age_ms, bool is_dry);
