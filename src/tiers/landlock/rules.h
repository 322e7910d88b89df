/* Landlock as the only lock on the host's files. Needs LANDLOCK_ABI_SIGNALS. */
#pragma once

#include "base/error.h"
#include "init/layout.h"

/*
 * Returns a ruleset that allows the layout's shares and devices, but for what a STEP_DENY hides,
 * and no TCP. Other covers have no effect.
 */
int landlock_rules_new(int abi, const struct layout *layout, struct error *err);

/* Adds the standard streams, restricts the caller, and closes the ruleset. */
int landlock_rules_enforce(int rules_fd, struct error *err);

/*
 * Parts the caller from all other processes: it can signal and trace only those that it starts.
 * Takes no heap. Returns a negative errno on failure.
 */
int landlock_rules_nest(void);
