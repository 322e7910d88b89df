/*
 * The files of certificates for sandboxes that have no authority of their own. They are converted
 * once and then mounted, so a start costs the same however many there are. A broker never verifies
 * a host against them.
 */
#pragma once

#include "plan/core/builder.h"

/* Shares them, for two resolved paths. Returns false, and adds nothing, if they can't be had so. */
bool plan_trust_copy(struct plan *plan, const char *system_bundle, const char *own_bundle);
