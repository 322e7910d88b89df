/* What the judge keeps during a run. */
#pragma once

#include "workspace/state.h"
#include "workspace/trusted.h"

/* What a path has held that passed. */
struct version {
	struct version *next; /* an earlier one */
	const char *path;
	struct entry entry;
	struct text content;
};

struct judge {
	struct workspace *workspace;
	struct run *run;
	bool is_final; /* a command has ended, so nothing waits, and git config must be known to be
			  safe */

	/* Offers an agent's saved answers a private place. Returns whether to wait for that. May be
	 * NULL. */
	bool (*moves_answers)(void *context, const char *path, const struct text *content);
	void *context;

	struct manifest before;
	uint64_t before_id;
	json_t *trusted;
	uint64_t aside_files, aside_bytes; /* moved to the state folder so far */
	struct version *versions;
	struct strings lost_covers; /* guarded paths that have been seen to be gone */
	uint64_t waiting_since_ms;  /* for a file that is still being written; or 0 */
	bool is_waiting;
	bool has_disarmed_users; /* a file that seems to have been the user's */
	struct text disarmed;    /* an array of what is yet to be told; see disarm.c */
	struct pool pool;
};
