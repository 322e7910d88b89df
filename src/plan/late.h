/*
 * Before each command, a lasting sandbox's folders are surveyed as a new run's would be. If no
 * process has lived since the last inspection, the new guards replace the old. Otherwise they are
 * only added.
 */
#pragma once

#include "plan/plan.h"

struct survey {
	struct plan now; /* the sandbox's mounts, with the guards that are wanted now */
	bool was_empty;
	struct strings
		files; /* pairs of a path inside and a text, to write before the covers are laid */
};

/* Call once the sandbox stands. */
void plan_note_layers(struct plan *plan);

/* `own` has the stamps of .env files and settings that stay the sandbox's; NULL stands for all, as
 * while a command runs. */
int plan_survey(struct plan *plan, const struct strings *own, bool was_empty, struct survey *survey,
		struct error *err);

/* Whether the old covers must be lifted before plan_adopt(). */
bool plan_must_lift(const struct plan *plan, const struct survey *survey);

/* Adds to the plan's notices. The survey's files stay valid until the next call. */
void plan_adopt(struct plan *plan, struct survey *survey);

/* Adds the settings that a new run would cover, each as it is now. With `open`, the .env files too,
 * and those that have no cover are listed there. */
void plan_stamp_own(const struct plan *plan, struct pool *pool, struct strings *stamps,
		    struct strings *open);

/* Tells one state of a file from the next. */
const char *plan_stamp(struct pool *pool, const char *path);

void plan_write_guide(const struct plan *plan, struct text *text);
