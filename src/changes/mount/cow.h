/* A run's use of its layer, under --cow. Each function does nothing without that option. */
#pragma once

#include "plan/core/plan.h"
#include "result/result.h"
#include "store/layer.h"

#define COW_PROGRAM "hutch-review"

struct cow {
	struct layer layer;
	const char *store, *helper;
	const struct layer *lasting; /* the server's, which holds the lock; or NULL */
	int64_t started_ns;
	int64_t recorded_ns; /* the bases of what was written before then are recorded */
	bool is_open, is_new;
	int mount_fds[LAYER_ROOTS_MAX], context_fds[LAYER_ROOTS_MAX];
	json_t *configs;
	json_t *held_folders; /* the inode of each that the overlay holds on to */
};

void cow_init(struct cow *cow);

/* Finds or makes the sandbox, and its mounts. A new one falls back to a copy, with a notice. */
int cow_open(struct cow *cow, struct plan *plan, int init_pidfd, struct error *err);

/* The mount for a step that has a layer. The caller owns it. */
int cow_take_mount(struct cow *cow, const struct step *step);

/*
 * Before each command of a lasting sandbox: lets it see what the user has done meanwhile. Only if
 * it `is_empty` of processes can that be merged into what the layer holds.
 */
void cow_before_command(struct cow *cow, const struct plan *plan, bool is_empty,
			struct result *result);

/* After each: records the bases of what it has changed, as the end of a run does. */
void cow_after_command(struct cow *cow, const struct plan *plan);

/* Keeps what the command did to its copies of git config. */
void cow_keep_configs(struct cow *cow, const struct plan *plan, int scratch_fd,
		      struct result *result);

/* Once the command is gone: removes a sandbox that has no name of the user's, and no change. */
void cow_drop_if_unused(struct cow *cow, const struct policy *policy);

/* Once the mounts are gone: sums the changes up. */
void cow_close(struct cow *cow, const struct policy *policy, struct result *result);
