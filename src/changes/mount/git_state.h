/* What a --cow sandbox keeps of git's beside its files: the commit that it set out from, and its
 * copies of git config. */
#pragma once

#include "plan/live_guards.h"
#include "result/result.h"
#include "store/layer.h"

/* Until the sandbox has a checkout of its own, it sets out from the host's. Returns whether that is
 * news. */
bool git_state_note_checkout(struct layer *layer);

/* Has the plan's copies begin as earlier runs left them. The caller owns `*configs`. */
int git_state_resume_configs(const struct layer *layer, json_t **configs, struct plan *plan,
			     struct error *err);

/* Adds what the command did to its copies to `configs`, and saves that. */
void git_state_keep_configs(const struct layer *layer, json_t *configs,
			    const struct live_guards *live, int scratch_fd, struct result *result);
