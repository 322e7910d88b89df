/* Lends the logins in the user's package managers' settings to the hosts that are allowed. */
#pragma once

#include "policy/options.h"

/* Whether any rule names one host, and is no preset's. Without one, nothing need be read. */
bool lend_may_apply(const struct policy *policy);

/*
 * Adds a --secret for each login, after the other options. The plan finds the values again, so no
 * policy holds one. No file in `writable` is read.
 */
int lend_logins(struct policy *policy, const struct strings *writable, struct error *err);
