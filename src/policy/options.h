/* The one table of options, and the parser that it drives. */
#pragma once

#include "policy/policy.h"

struct option_spec {
	const char *name;     /* without the dashes */
	const char *argument; /* as help shows it; NULL for a switch */
	const char *group;
	const char *help;
	int (*apply)(struct policy *policy, const struct option_spec *option, const char *value,
		     struct error *err);

	network_reader *read_network;

	/* For limits. */
	enum limit limit;
	enum unit unit;
	uint64_t least, most;
};

/* Ends with an entry that has no name. */
extern const struct option_spec OPTIONS[];

const struct option_spec *option_for_limit(enum limit limit);

/* Switches of the front, which are no part of a policy. */
struct front_switches {
	bool takes_json;
	bool json;
	bool help;
};

/*
 * Reads options up to "--" or the first word that is not one; the rest is the command. `words` ends
 * with NULL. It reads on after a bad option, so that --result can still record the first error.
 */
int options_parse(struct policy *policy, const char *const *words, struct front_switches *front,
		  struct error *err);
