/* Files that --write shares by themselves, and that a command may save by a rename. */
#pragma once

#include "plan/core/plan.h"

#define SHARED_FILE_FOLDER_PREFIX "beside."

/* Whether renames go to the supervisor, for supervisor/saves.h. */
bool plan_takes_saves(const struct plan *plan);

/* Gives each such file a folder in which the new one can be made. Call before plan_settle(). */
void plan_shared_files(struct plan *plan);

/* Whether it is one of those folders. */
static inline bool step_holds_shared_file(const struct step *step)
{
	return step->kind == STEP_PRIVATE && step->source &&
	       after_prefix(step->source, SHARED_FILE_FOLDER_PREFIX);
}

bool layout_has_step_within(const struct layout *layout, const char *folder);
