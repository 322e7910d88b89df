/* The subcommands of hutch-review, and what they share. */
#pragma once

#include "changes/review.h"
#include "changes/seal.h"

#define NAMED_MAX 50 /* paths in one kind of message */

struct invocation {
	struct pool pool;
	const char *store;
	struct strings flags, names, paths; /* `paths` are those after "--" */
	const char *value;                  /* of the one flag that takes a value */
	bool has_dashes;
	int sweep_fd; /* to the process that takes the chores on; or negative */
	struct chores chores;
};

typedef int command_fn(struct invocation *call, struct error *err);
command_fn command_diff, command_apply, command_ls, command_rm, command_prune, command_snapshot,
	command_restore, command_fork, command_undo, command_redo, command_accept;

static inline bool invocation_has(const struct invocation *call, const char *flag)
{
	return strings_have(&call->flags, flag);
}

/* Before anything is changed, and with the rights to remove any of our files. */
static inline void invocation_start_sweep(struct invocation *call)
{
	call->sweep_fd = sweep_start(call->store);
}

/* Puts a saved state into the draft `passing`, as a sandbox's layer. */
int snapshots_make_passing(struct invocation *call, const char *from, struct saved *saved,
			   struct draft *passing, struct error *err);

int sandboxes_list(struct invocation *call, struct strings *names, struct error *err);
struct strings sandboxes_list_snapshots(struct layer *layer);

/* Returns NULL if it has no changes. Sets `*status` if that can't be told. */
const char *sandboxes_summarize(struct layer *layer, int *status, struct error *err);

/* "5m ago" */
const char *sandboxes_format_age(struct pool *pool, long long used_ms);

/* Finds and loads the named sandbox, or for NULL this workspace's latest. It is not locked. */
int sandboxes_choose(struct invocation *call, const char *name, struct layer *layer,
		     struct error *err);

/* The same for the first name given, if any. That sandbox must have --cow. */
int sandboxes_choose_cow(struct invocation *call, struct layer *layer, struct error *err);

/* Locks it, and takes in what a run that was killed has left. */
int sandboxes_lock(struct layer *layer, unsigned timeout_ms, struct error *err);

/* The same; but of one that is in use, it only says so. */
int sandboxes_lock_to_look(struct layer *layer, struct error *err);

/* Sets `is_chosen` for the changes at or beneath the typed paths, or for all if there are none. */
int review_choose(struct review *review, const struct strings *typed, struct error *err);

/* Lets us read and remove our own files whatever their modes, as far as the host allows. */
void raise_file_access(void);

/* Makes the whole copy that a run works on, with that owner. */
int mirror_make(struct layer *layer, uid_t uid, gid_t gid, struct error *err);

/* Takes the changes in that copy into the layer, and removes it. */
int mirror_write_back(struct layer *layer, struct error *err);

/* Records the bases when a run has ended, and adds what the user should be told to `report`. */
int finish_run(struct layer *layer, bool is_disposable, struct text *report, struct error *err);

/* Only the bases, while the sandbox goes on. */
int finish_command(struct layer *layer, struct error *err);

/* Makes one choice for all of a reftable. Fails if that would drop the user's own refs. */
int conflicts_join_reftables(struct review *review, enum side side, struct error *err);

/* Resolves the chosen conflicts in favour of `side`, and those that the user has resolved. */
void conflicts_choose_side(struct review *review, enum side side);

/* Names those that are left, and then fails. */
int conflicts_check(struct review *review, struct error *err);

/* Sets `*where` if any file gives way. */
int conflicts_keep_copies(struct review *review, const char **where, struct error *err);

/* Like tree_open_parent(). If it `creates` a folder, that is like the one above it. */
int apply_open_parent(int root_fd, const char *path, bool creates);

/* Writes the chosen changes to the host, under a journal. */
int apply_write(struct review *review, struct error *err);

/* Takes what has been applied out of the layer, and closes the journal. */
int finish_apply(struct review *review, bool has_git, struct error *err);
