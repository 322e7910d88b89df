#include "policy/tier.h"

#include "base/suggest.h"
#include "policy/options.h"

static const char *const NAMES[TIER_COUNT] = { "process", "gvisor", "vm", "wasm", "landlock" };

/* The table in docs/isolation.md says the same. */
static const struct gap {
	enum tier tier;
	const char *options; /* each between spaces */
	const char *reason;
} GAPS[] = {
	{ TIER_GVISOR, " sudo ", "it has a single user. --isolation vm has a real root" },
	{ TIER_GVISOR, " setup ", "its lines would run outside that boundary. Use --image" },
	{ TIER_VM, " setup ",
	  "its lines would run outside that boundary. Use --image, or a lasting sandbox with --sudo" },
	{ TIER_GVISOR, " apparmor ", "the command runs on another kernel" },
	{ TIER_VM, " apparmor ", "the command runs on another kernel" },
	{ TIER_WASM, " apparmor ", "the profile would bind the runtime, not the module" },
	{ TIER_LANDLOCK, " allow add-host secret publish host-port ask ask-timeout ",
	  "it has no network" },
	{ TIER_LANDLOCK, " cow cow-copy name keep file image sudo setup ", "it can mount nothing" },
	{ TIER_WASM, " allow add-host secret publish host-port ask ask-timeout ",
	  "a WASI module can't open a socket" },
	{ TIER_WASM, " image sudo setup ", "a WASI module can't run a root's programs" },
};

const char *tier_name(enum tier tier)
{
	return NAMES[tier];
}

int tier_parse(const char *name, enum tier *tier, struct error *err)
{
	struct suggestion suggestion = { .typed = name };
	for (enum tier one = 0; one < TIER_COUNT; one++) {
		if (same(name, NAMES[one])) {
			*tier = one;
			return 0;
		}
		suggestion_offer(&suggestion, NAMES[one]);
	}
	refuse(err, "'%.64s' is not one of process, gvisor, vm, wasm and landlock", name);
	return suggestion.best ? error_advise(err, "Did you mean %s?", suggestion.best) : err->code;
}

static bool names_option(const char *options, const char *name)
{
	for (const char *at = options; (at = strstr(at, name)); at++)
		if (at[-1] == ' ' && at[strlen(name)] == ' ')
			return true;
	return false;
}

/* A limit of "none" asks for nothing. */
static bool asks_for_something(const struct policy *policy, const struct option_spec *option)
{
	return option->effect != EFFECT_BY_AMOUNT || policy_limits(policy, option->limit);
}

int tier_check(const struct policy *policy, struct error *err)
{
	for (size_t i = 0; i < policy->settings.count; i++) {
		const struct setting *setting = &policy->settings.items[i];
		const char *name = setting->option->name;
		if (same(name, "vm-accel") && policy->tier != TIER_VM && !setting->origin)
			return refuse(err, "--vm-accel needs --isolation vm");
		for (const struct gap *gap = GAPS; gap < GAPS + COUNT_OF(GAPS); gap++) {
			if (gap->tier != policy->tier || !names_option(gap->options, name) ||
			    !asks_for_something(policy, setting->option))
				continue;
			refuse(err, "--isolation %s can't honour --%s: %s", NAMES[gap->tier], name,
			       gap->reason);
			return setting->origin ? error_prefix(err, "%s", setting->origin)
					       : err->code;
		}
	}
	return 0;
}

int tier_check_lasting(enum tier tier, struct error *err)
{
	return tier == TIER_WASM || tier == TIER_LANDLOCK
		       ? refuse(err, "--isolation %s has no lasting sandboxes. Use 'hutch run'",
				NAMES[tier])
		       : 0;
}
