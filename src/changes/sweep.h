/*
 * Frees space in the background. A command moves what it is done with to the trash, at a stroke. A
 * process named layer-sweep empties that, removes the sealed layers that have no user, and flattens
 * deep stacks. It is forked before the command changes anything, so a kill can't leave it out.
 */
#pragma once

#include "store/sealed.h"

#define SWEEP_TRASH "trash"

/* What a command leaves for it. */
struct chores {
	bool sweeps, syncs;
	char copy_id[2 * SEALED_ID_BYTES + 1]; /* a sealed layer to write to the disk; or "" */
	char deep_id[2 * SEALED_ID_BYTES + 1]; /* the top of a stack to flatten; or "" */
};

/* Returns the channel to it, or a negative errno. If that just closes, it sweeps. */
int sweep_start(const char *store);

/* Once we hold no layer. Takes a negative channel too. */
void sweep_release(int *channel_fd, const struct chores *chores);

/* Whether an earlier sweep was cut off. */
bool sweep_is_due(const char *store);

/* Moves a folder to the trash. Returns a negative errno on failure. */
int sweep_discard(const char *store, int folder_fd, const char *name);

/* Sweeps now, unless it `is_dry`. Returns the space that this frees. */
uint64_t sweep_now(const char *store, bool is_dry);

/*
 * For each sealed layer that a sandbox or one of its snapshots lies on, adds one to the number that
 * `users` has under its name. Returns false if there may be others.
 */
bool sweep_count_users(const char *store, const char *sandbox, json_t *users);
