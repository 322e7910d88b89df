/*
 * Takes a record's changes back, in folders that may have changed since. The user's later changes
 * stay: text is merged, and in a conflict their file stays and the other side is set aside. Each
 * step leaves a path as it was or as it should be, so after a kill the same plan is made again.
 */
#pragma once

#include "base/records.h"
#include "workspace/workspace.h"

enum revert_action {
	REVERT_NOTHING,
	REVERT_CHANGE,
	REVERT_MERGE,
	REVERT_CONFLICT,
	REVERT_NOT_KEPT, /* no checkpoint has the file */
	REVERT_MOVED,    /* the run has moved a folder here that no checkpoint has */
};

struct revert_step {
	enum revert_action action;
	const struct path_change *source;
	struct entry now, target;
	const char
		*kept_at; /* the other side of a conflict, or where a moved folder was; or NULL */
};

struct revert {
	struct pool pool;
	struct workspace *workspace; /* with a fresh checkpoint, and its store locked */
	const struct record *source;
	struct strings paths;         /* that are chosen; with none, all are */
	const struct record *earlier; /* what an earlier try set out to do; or NULL */
	struct revert_step *steps;    /* by path */
	size_t count;
	json_t *places, *packed_refs; /* while it is planned: the index of each change, by its path;
					 and lists that have been read */
};

/* revert_plan.c. It changes nothing in the project. */
int revert_plan(struct revert *revert, struct error *err);

/* Adds what the steps will change, and what the earlier try has. */
void revert_describe(const struct revert *revert, struct record *record);

/* revert_protect.c: takes out the steps that are right by themselves, but would do harm as things
 * stand. */
void revert_protect(struct revert *revert);

/* revert.c */
int revert_apply(struct revert *revert, struct error *err);

static inline bool revert_step_acts(const struct revert_step *step)
{
	return step->action == REVERT_CHANGE || step->action == REVERT_MERGE;
}
