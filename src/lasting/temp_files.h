/*
 * Carries /tmp and the other private folders over a restart that the user has not asked for. No
 * process lives inside on either side of it.
 */
#pragma once

#include "supervisor/supervisor.h"

/* Returns a descriptor that keeps them, or a negative errno if they are too much to copy. */
int temp_files_keep(const struct supervisor *supervisor);

/* Copies them into the sandbox that has been started since, with its command's rights. */
int temp_files_bring(int kept_fd, const struct supervisor *supervisor, struct error *err);
