#include "policy/tier.h"

#include "base/suggest.h"

#define NETWORK_OPTIONS                                                                            \
	"allow", "add-host", "secret", "secret-from", "any-credential", "publish", "host-port",    \
		"ask", "ask-timeout", "ssh", "sign", "login"

/* clang-format off */
const struct tier_abilities TIERS[TIER_COUNT] = {
	[TIER_PROCESS] = {
		"process", .has_namespaces = true, .has_landlock = true, .has_lasting = true,
	},
	[TIER_GVISOR] = {
		/* Landlock forbids the mounts that runsc makes. */
		"gvisor", .has_namespaces = true, .has_guest = true, .has_lasting = true,
		.gaps = {
			{ { "sudo" }, "it has a single user. --isolation vm has a real root" },
			{ { "setup" }, "its lines would run outside that boundary. Use --image" },
			{ { "apparmor", "ssh", "sign", "socket", "nested", "gpu" },
			  "the command runs on another kernel" },
		},
	},
	[TIER_VM] = {
		"vm", .has_namespaces = true, .has_guest = true, .has_landlock = true,
		.has_lasting = true,
		.gaps = {
			{ { "setup" }, "its lines would run outside that boundary. Use --image, "
				       "or a lasting sandbox with --sudo" },
			{ { "apparmor", "ssh", "sign", "socket", "nested", "gpu" },
			  "the command runs on another kernel" },
		},
	},
	[TIER_WASM] = {
		"wasm", .has_namespaces = true, .has_landlock = true,
		.gaps = {
			{ { NETWORK_OPTIONS }, "a WASI module can't open a socket" },
			{ { "image", "sudo", "setup", "user" }, "a WASI module can't run a root's programs" },
			{ { "cwd" }, "a WASI module has no current folder of its own" },
			{ { "apparmor" }, "the profile would bind the runtime, not the module" },
			{ { "socket", "nested", "gpu" }, "a WASI module can use only files" },
		},
	},
	[TIER_LANDLOCK] = {
		"landlock", .has_landlock = true,
		.gaps = {
			{ { NETWORK_OPTIONS }, "it has no network" },
			{ { "cow", "cow-copy", "name", "keep", "file", "inherit", "image", "sudo", "setup", "user" },
			  "it can mount nothing" },
			{ { "socket", "nested", "gpu" }, "it has no namespaces" },
		},
	},
};
/* clang-format on */

int tier_parse(const char *name, enum tier *tier, struct error *err)
{
	struct suggestion suggestion = { .typed = name };
	for (enum tier one = 0; one < TIER_COUNT; one++) {
		if (same(name, TIERS[one].name)) {
			*tier = one;
			return 0;
		}
		suggestion_offer(&suggestion, TIERS[one].name);
	}
	refuse(err, "'%.64s' is not one of process, gvisor, vm, wasm and landlock", name);
	return suggestion.best ? error_advise(err, "Did you mean %s?", suggestion.best) : err->code;
}

int tier_check_lasting(enum tier tier, struct error *err)
{
	if (TIERS[tier].has_lasting)
		return 0;
	return refuse_as(err, ERROR_UNSUPPORTED,
			 "--isolation %s has no lasting sandboxes. Use 'hutch run'",
			 TIERS[tier].name);
}

const char *tier_find_gap(enum tier tier, const char *option)
{
	for (size_t i = 0; i < TIER_GAPS_MAX; i++)
		if (listed(TIERS[tier].gaps[i].options, option))
			return TIERS[tier].gaps[i].reason;
	return NULL;
}
