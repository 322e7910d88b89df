/* The steps of a root of the sandbox's own. Its lowers are hostile: no link in them is followed. */
#pragma once

#include "plan/core/builder.h"

#define PLAN_SERVICE_POLICY "/usr/sbin/policy-rc.d"

void plan_stacks(struct plan *plan);
int plan_sudo(struct plan *plan, struct error *err);

/* What the lowers have at a path inside; 0 for nothing. */
mode_t plan_stack_mode(struct plan *plan, const char *path);

/* Returns 1 to keep a step that lies in a stack, 0 to drop it. */
int plan_settle_in_stack(struct plan *plan, const struct step *step, struct error *err);

/* The lowers' passwd or group file with the line `ours`; or NULL if they have none. */
const char *plan_stack_accounts(struct plan *plan, const char *path, const char *ours, unsigned id);
