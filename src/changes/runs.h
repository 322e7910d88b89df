/* What the commands on a live folder's runs share. */
#pragma once

#include "changes/commands.h"
#include "changes/patch.h"
#include "workspace/workspace.h"

/* Opens the store of the project that we are in, and deals with what killed runs have left. */
int runs_open(struct invocation *call, struct workspace *workspace, struct error *err);

/* The same for `folder`, with a fresh checkpoint. */
int runs_checkpoint(struct invocation *call, struct workspace *workspace, const char *folder,
		    struct error *err);

bool runs_are_in_progress(struct store *store);

/*
 * The latest run that has not been undone. `*id` is 0 for what a run that is still in progress has
 * changed so far. Returns 1 if there is none. A record that `wants` turns down is passed over.
 */
int runs_find_last(struct workspace *workspace, bool (*wants)(const struct record *),
		   struct record *record, uint64_t *id, struct error *err);

/* Leaves a record with no changes, so that an undo does not reach past what it can't take back. */
void runs_note_apply(struct invocation *call, const struct layer *layer);

/* The typed paths, made absolute. Fails if the record has nothing at or beneath one of them. */
int runs_choose(struct invocation *call, const struct record *record, struct strings *paths,
		struct error *err);

/* For messages: relative to the current folder if it lies there. */
const char *runs_name(struct pool *pool, const char *path);

/* "'make test', 5m ago" */
const char *runs_describe(struct pool *pool, const struct record *record);

/* Sentences on the folders that no checkpoint has. */
struct strings runs_format_left_out(struct pool *pool, const struct record *record);

/* run_diff.c. Returns 1, with nothing shown, if there is no run later than `since_ns` to show. */
int run_diff_show(struct invocation *call, const struct patch_style *style, int64_t since_ns,
		  struct error *err);

/* The same for what has changed since the snapshot `tag` of the sandbox `name`. */
int run_diff_show_since(struct invocation *call, const struct patch_style *style,
			struct store *store, const struct record *record, const char *name,
			const char *tag, struct error *err);

/* snapshot_diff.c */
int snapshot_diff_show(struct invocation *call, const char *name, const char *tag,
		       const struct patch_style *style, struct error *err);

/*
 * project_snapshot.c. The first two do nothing for a sandbox that has --cow, or no workspace.
 * `folder_fd` is the snapshot's, which must get its place before `workspace` is closed.
 */
int project_snapshot_save(struct invocation *call, struct layer *layer, const char *place,
			  int folder_fd, struct workspace *workspace, struct error *err);
int project_snapshot_restore(struct invocation *call, struct layer *layer, const char *place,
			     struct error *err);
int project_snapshot_show(struct invocation *call, struct layer *layer, const char *place,
			  const struct patch_style *style, struct error *err);

#define PROJECT_SNAPSHOT "checkpoint" /* the manifest, in a snapshot's folder */
