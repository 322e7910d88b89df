/* The one table of options, and the parser that it drives. */
#pragma once

#include "policy/policy.h"

/* What an option does to the sandbox. A switch that is turned off does the opposite. */
enum effect {
	EFFECT_LOOSENS,
	EFFECT_TIGHTENS,
	EFFECT_BY_AMOUNT,
};

/* What a definition file must know of a value. */
enum value_kind {
	VALUE_TEXT,
	VALUE_PATH,
	VALUE_GRANT,   /* PATH[:DEST] */
	VALUE_PATTERN, /* a path or a glob */
	VALUE_IMAGE,   /* a path or a reference */
	VALUE_PAIR,    /* NAME=VALUE, which may be written as a mapping */
	VALUE_SCRIPT,  /* it may have several lines, and may be repeated */
};

struct option_spec {
	const char *name;     /* without the dashes */
	const char *argument; /* as help shows it; NULL for a switch */
	const char *group;
	const char *help;
	int (*apply)(struct policy *policy, const struct option_spec *option, const char *value,
		     struct error *err);
	bool is_list;      /* else a later value replaces an earlier one */
	bool is_flag_only; /* it names a file of settings, and so is no key in one */
	enum effect effect;
	enum value_kind value;

	network_reader *read_network;

	/* For limits. */
	enum limit limit;
	enum unit unit;
	uint64_t least, most;
};

/* Ends with an entry that has no name. */
extern const struct option_spec OPTIONS[];

const struct option_spec *option_for_limit(enum limit limit);

/* By its name, without the dashes. NULL if there is none. */
const struct option_spec *option_find(const char *name);

/* The option's name, or `extra`, that was most likely meant; or NULL. */
const char *option_suggest(const char *typed, const char *extra);

/* Running out of memory shows in the pool. */
void setting_list_add(struct pool *pool, struct setting_list *list, struct setting setting);

/* For a front's own flags. If the word in hand is `flag`, this returns its value, and moves on to
 * that if it is a word of its own. Otherwise it returns NULL. */
const char *options_take_value(const char *const **words, const char *flag);

/* Switches of the front, which are no part of a policy. */
struct front_switches {
	bool takes_json;
	bool is_lasting; /* the sandbox will outlast what is on the host now */
	bool json;
	bool help;
};

/*
 * Reads options up to "--" or the first word that is not one; the rest is the command. `words` ends
 * with NULL. It reads on after a bad option, so that --result can still record the first error.
 */
int options_parse(struct policy *policy, const char *const *words, struct front_switches *front,
		  struct error *err);

/* The three steps of options_parse(), for a caller that has settings from elsewhere too. */
struct command_line {
	struct setting_list settings;
	struct strings command;
	bool has_dashes; /* a "--" stood before the command */
};

int options_split(struct pool *pool, const char *const *words, struct front_switches *front,
		  struct command_line *line, struct error *err);

/* The setting's strings must last as long as the policy. */
int options_apply(struct policy *policy, const struct setting *setting, struct error *err);

int options_finish(struct policy *policy, struct error *err);
