/* The boundaries that --isolation chooses from, and what each of them can and can't do. */
#pragma once

#include "base/error.h"

#define TIER_GAPS_MAX 5

enum tier {
	TIER_PROCESS,
	TIER_GVISOR,
	TIER_VM,
	TIER_WASM,
	TIER_LANDLOCK,
	TIER_COUNT,
};

/* Code outside a tier's own folder goes by these, and never by which tier it is. For what a tier
 * does, see plan/core/tier.h. */
struct tier_abilities {
	const char *name;
	bool has_namespaces; /* and so mounts, covers, private copies and a network */
	bool has_guest;      /* it runs a kernel of its own, under an engine */
	bool has_landlock;
	bool has_lasting; /* sandboxes */

	/* The options that it would have to ignore, and so refuses. */
	struct tier_gap {
		const char *options[16]; /* it ends with NULL */
		const char *reason;
	} gaps[TIER_GAPS_MAX];
};

extern const struct tier_abilities TIERS[TIER_COUNT];

int tier_parse(const char *name, enum tier *tier, struct error *err);

/* Refuses a tier that has no lasting sandboxes. */
int tier_check_lasting(enum tier tier, struct error *err);

/* Why the tier can't honour the option of this name; or NULL if it can. */
const char *tier_find_gap(enum tier tier, const char *option);
