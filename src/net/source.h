/*
 * Runs the commands of --secret-from, outside the sandbox. They run while it does, so nothing that
 * it can write may decide what they do: they start in "/", and no variable leads into a writable
 * folder.
 */
#pragma once

#include "plan/core/plan.h"

/* For the first value. The command may ask its questions on the terminal. */
int source_run(struct pool *pool, const struct plan *plan, const struct secret_source *source,
	       const char **value, struct error *err);

/* For a command of hutch's own, under the same precautions. */
int source_capture(struct pool *pool, const struct plan *plan, const char *command,
		   struct text *output, struct error *err);

/* Forks the process that renews values and a login for a broker, until that closes its end of the
 * channel. Returns a pidfd. */
int source_start(const struct plan *plan, int *channel_fd, struct error *err);
