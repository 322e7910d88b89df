/*
 * The folders that a sandbox shares live with the host, in four steps:
 *
 *   survey      sorts each path: secret, host-run, part of a repository, or ordinary (survey.h)
 *   cover       chooses what to hide or to make read-only (covers.h)
 *   checkpoint  keeps what it takes to put the project back (store.h, record.h)
 *   watch       sets aside what the host would run, and finds new secrets (watcher.h, judge.h)
 *
 * All that lies in those folders is hostile, whichever run left it. git is never run.
 */
#pragma once

#include "workspace/state.h"

/* What is to become of the changes that other runs have made so far. */
enum others {
	OTHERS_JUDGE,  /* those of a run that is over are recorded too */
	OTHERS_RECORD, /* all are */
	OTHERS_ADOPT,  /* they join the baselines unrecorded, being this process's own */
};

#define AUTO_WORKSPACE __attribute__((cleanup(workspace_close)))
#define WORKSPACE_CLOSED ((struct workspace){ .survey = SURVEY_CLOSED, .run = RUN_CLOSED })

/* Leaves a run that has begun as it is: whoever next opens the store records it. */
void workspace_close(struct workspace *workspace);

/* Where stores may lie: the state folder, and others for a user who can't write there. */
struct strings workspace_places(struct pool *pool, const char *state_folder);

/* Opens and locks the store of `top`. Without `creates`, a missing one gives -ENOENT. */
int workspace_open_store(struct workspace *workspace, const char *state_folder, const char *top,
			 bool creates, struct error *err);

/* The same for the nearest folder that has one, from `folder` upward; and loads its manifest. */
int workspace_find(struct workspace *workspace, const char *state_folder, const char *folder,
		   struct error *err);

/* Surveys the roots, and changes nothing in them. */
int workspace_look(struct workspace *workspace, struct error *err);

/* Surveys them, deals with what other runs have done, and saves a checkpoint. */
int workspace_checkpoint(struct workspace *workspace, enum others others, struct error *err);

/* Begins `run`, whose lists are filled in, from a checkpoint; and unlocks the store. */
int workspace_begin(struct workspace *workspace, struct error *err);

/* Adds what a run has changed since its baseline to `record`. */
int workspace_compare(struct workspace *workspace, const struct run *run, struct record *record,
		      struct error *err);

/* Saves that as a record, and makes the saved manifest the run's baseline. The store is locked. */
int workspace_record(struct workspace *workspace, struct run *run, const char *label,
		     struct error *err);

/* Keeps the findings for the next run to tell. */
void workspace_save_unreported(struct workspace *workspace);
void workspace_take_unreported(struct workspace *workspace);

/*
 * links.c: gives each file that has a name out of the run's reach a copy of its own. Adds those
 * that it can't to `stuck`. Returns how many it has copied, and in `*in_tree` how many of them are
 * not git's.
 */
size_t links_break(struct workspace *workspace, struct pool *pool, struct strings *stuck,
		   size_t *in_tree);
