/*
 * Judges the host-run files that differ from a run's baseline. One passes if the user has had it
 * already: between runs, in the repository's history, or by `hutch accept`. Any other is set
 * aside, whoever wrote it, and the last one that passed is put back. The store must be locked.
 */
#pragma once

#include "workspace/judge_state.h"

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
