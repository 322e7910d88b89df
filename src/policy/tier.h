/* The boundaries that --isolation chooses from, and what each of them can't honour. */
#pragma once

#include "base/error.h"

enum tier {
	TIER_PROCESS,
	TIER_GVISOR,
	TIER_VM,
	TIER_WASM,
	TIER_LANDLOCK,
	TIER_COUNT,
};

struct policy;

/* These two run a kernel of their own, under hutch-engine. */
static inline bool tier_has_guest(enum tier tier)
{
	return tier == TIER_GVISOR || tier == TIER_VM;
}

const char *tier_name(enum tier tier);
int tier_parse(const char *name, enum tier *tier, struct error *err);

/* Refuses the first of the policy's options that its tier would have to ignore. */
int tier_check(const struct policy *policy, struct error *err);

/* Refuses a tier that has no lasting sandboxes. */
int tier_check_lasting(enum tier tier, struct error *err);
