/*
 * What happens to the host's folders once a command has ended. All that is found
 * there is hostile, and git itself is never run.
 */
#pragma once

#include <time.h>

#include "init/handles.h"
#include "plan/live_guards.h"
#include "result/result.h"
#include "workspace/store.h"

#define WRITE_BACK_CONFIG_CHANGES_MAX 1024

/* Takes the safe changes in the private copy of a git config over to the host's file, and starts
 * the next merge from there. */
void write_back_config(struct config_copy *copy, int scratch_fd, struct result *result);

/* The same merge, from the `current` text into `edited`. Returns 1 if they differ. */
int write_back_merge_config(const struct config_copy *copy, const char *wanted, bool takes_unsafe,
			    const struct text *current, struct text *edited, struct result *result,
			    struct error *err);

/* The same for the other private copies. `store` is locked if an agent's answers are among them. */
void write_back_private(struct live_guards *live, struct private_copy *copy, int scratch_fd,
			const struct store *store, struct result *result);

/* Gives the user what other users of the sandbox have left in the writable shares. */
void write_back_owners(const struct plan *plan, const struct handles *handles, int64_t since_ns,
		       struct result *result);
