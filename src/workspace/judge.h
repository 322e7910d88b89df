/*
 * Judges the host-run files that differ from a run's baseline. One passes if the user has had it
 * already: between runs, in the repository's history, or by `hutch accept`. Any other is set
 * aside, whoever wrote it, and the last one that passed is put back. The store must be locked.
 */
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

#define AUTO_JUDGE __attribute__((cleanup(judge_close)))

/* judge.c */

void judge_close(struct judge *judge);

/* Differs once a host-run file may. 0 is equal to nothing. */
uint64_t judge_fingerprint(const struct manifest *manifest);

/* Has all files judged afresh. */
void judge_forget(struct manifest *manifest);

/* Judges, and surveys what that has changed, until all is at rest. Adds to the findings. */
int judge_settle(struct judge *judge, struct error *err);

/* Notes the covers whose files have gone, which needs no lock. Returns whether there is work. */
bool judge_has_work(struct judge *judge);

/* Whether each host-run file has passed already. */
bool judge_is_at_rest(const struct judge *judge);

/* disarm.c */

/*
 * Takes a file out of the project, and puts `back` in its place unless that is NULL. With `text`,
 * that is its content. Returns false if the file is still there.
 */
bool disarm_file(struct judge *judge, struct folder *folder, const struct file *file,
		 const char *what, const struct entry *back, const struct text *text);

/* Turns what has been disarmed into findings. */
void disarm_tell(struct judge *judge);

/* Deals with a project's settings that restrain hutch or an agent, and have gone or changed. */
void disarm_check_guards(struct judge *judge);
