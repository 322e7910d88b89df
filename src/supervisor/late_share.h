/*
 * Shares one more folder or file with a sandbox that stands. The guards are those of a trial plan
 * for the new options. They are laid out of sight, before the command can see the share.
 */
#pragma once

#include "supervisor/supervisor.h"

/* `next` is the sandbox's policy with one more grant at the end. Adds what the user should know to
 * `notices`, in the supervisor's pool. */
int late_share_add(struct supervisor *supervisor, const struct policy *next,
		   struct strings *notices, struct error *err);
