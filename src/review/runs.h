/* What the commands on a live folder's runs share. */
#pragma once

#include "review/commands.h"
#include "review/patch.h"
#include "workspace/workspace.h"

/* Opens the store of the project that we are in, and tells what killed runs have left. */
int runs_open(struct invocation *call, struct workspace *workspace, const char *folder,
	      enum others others, struct error *err);

/* The latest record that has not been undone, or 0. */
uint64_t runs_find_last(struct store *store, struct error *err);

/* The typed paths, made absolute. Fails if the record has nothing at or beneath one of them. */
int runs_choose(struct invocation *call, const struct record *record, struct strings *paths,
		struct error *err);

/* For messages: relative to the current folder if it lies there. */
const char *runs_name(struct pool *pool, const char *path);

/* "'make test', 5m ago" */
const char *runs_describe(struct pool *pool, const struct record *record);

/* The folders that no checkpoint has, with what became of their files; or NULL. */
const char *runs_list_left_out(struct pool *pool, const struct record *record);

/* run_diff.c. Returns 1, with nothing shown, if there is no run later than `since_ns` to show. */
int run_diff_show(struct invocation *call, const struct patch_style *style, int64_t since_ns,
		  struct error *err);

/* project_snapshot.c. Each does nothing for a sandbox that has --cow, or no workspace. */
int project_snapshot_save(struct invocation *call, struct layer *layer, const char *place,
			  struct error *err);
int project_snapshot_restore(struct invocation *call, struct layer *layer, const char *place,
			     struct error *err);

#define PROJECT_SNAPSHOT "checkpoint" /* the manifest, in a snapshot's folder */
