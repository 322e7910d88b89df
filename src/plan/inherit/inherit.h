/* --inherit: the host's settings for a program, without their secrets. */
#pragma once

#include "base/json.h"
#include "plan/core/builder.h"

int plan_inherit(struct plan *plan, struct error *err);

/* The place inside that a typed DEST stands for. */
const char *plan_inherit_path(struct plan *plan, const char *typed);

/* Whether --inherit names that place. The text of a --file there is then its first part. */
bool plan_inherits_at(struct plan *plan, const char *dest);

/* Adds the guide to each text that is to end with it. */
void plan_inherit_guide(struct plan *plan, const char *guide);

/*
 * Merges the inherited settings into the files of a kept folder, which a sandbox has written.
 * `merged` has what was merged the last time, by file; it is brought up to date.
 */
int plan_inherit_into_kept(struct plan *plan, const struct step *kept, int kept_fd, json_t *merged,
			   struct error *err);
