/* Makes a policy from four sources in turn: user's file, profile, project's file, flags. */
#pragma once

#include "policy/options.h"

/*
 * Takes what options_parse() takes. Afterwards policy->words make the same policy again, from the
 * same folder, with no file read; and policy->notices are for the caller to say. On failure the
 * policy has only the --result of the flags.
 */
int definition_load(struct policy *policy, const char *const *words, struct front_switches *front,
		    struct error *err);
