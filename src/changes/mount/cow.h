/* A run's use of its layer, under --cow.  */
#pragma once

#include "plan/live_guards.h"
#include "result/result.h"
#include "store/layer.h"

#define COW_PROGRAM "hutch-review"

struct cow;

/* At the very start of a run. `lasting` is the server's layer, or NULL. Gives NULL if the pool
 * fails. */
struct cow *cow_new(struct pool *pool, const struct policy *policy, const struct layer *lasting);

/* Finds or makes the sandbox, and its mounts. A new one falls back to a copy, with a notice. */
int cow_open(struct cow *cow, struct plan *plan, int init_pidfd, struct error *err);

/* Does what is due while the command runs. Returns the milliseconds until the next thing is. */
uint64_t cow_attend(struct cow *cow);

/* As against a whole copy. */
bool cow_is_overlay(const struct cow *cow);

/* The mount for a step that has a layer. The caller owns it. */
int cow_take_mount(struct cow *cow, const struct step *step, struct error *err);

/*
 * Before each command of a lasting sandbox: lets it see what the user has done meanwhile. Only if
 * it `is_empty` of processes can that be merged into what the layer holds.
 */
void cow_before_command(struct cow *cow, const struct live_guards *live, bool is_empty,
			struct result *result);

/* After each: records the bases of what it has changed, as the end of a run does. */
void cow_after_command(struct cow *cow, const struct live_guards *live);

/* Keeps what the command did to its copies of git config. */
void cow_keep_configs(struct cow *cow, const struct live_guards *live, int scratch_fd,
		      struct result *result);

/* Once the command is gone: removes a sandbox that has no name of the user's, and no change. */
void cow_drop_if_unused(struct cow *cow);

/* Once the mounts are gone: sums the changes up. */
void cow_close(struct cow *cow, struct result *result);
