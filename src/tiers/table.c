/* To leave a tier out, delete its folder and its row here. */
#include "plan/core/tier.h"

/* The rest of hutch is the process tier. */
static const struct tier_operations PROCESS_TIER;

extern const struct tier_operations GVISOR_TIER, VM_TIER, WASM_TIER, LANDLOCK_TIER;

const struct tier_operations *tier_operations(enum tier tier)
{
	/* clang-format off */
	static const struct tier_operations *const ALL[TIER_COUNT] = {
		[TIER_PROCESS] = &PROCESS_TIER,
		[TIER_GVISOR] = &GVISOR_TIER,
		[TIER_VM] = &VM_TIER,
		[TIER_WASM] = &WASM_TIER,
		[TIER_LANDLOCK] = &LANDLOCK_TIER,
	};
	/* clang-format on */
	return ALL[tier];
}
