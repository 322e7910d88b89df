/*
 * What a path in a project is, by its name alone. One table answers for the survey, the watch,
 * `apply` and `cp`. Letter case is ignored, as some file systems do. No I/O.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define RULES_DISARMED_SUFFIX ".hutch-disarmed"

enum rule_trait {
	/* Host-run: a program outside the sandbox runs what it says, unasked. */
	RULE_HOST_RUN = 1 << 0,
	RULE_GUARDS = 1 << 1, /* it restrains hutch or an agent, so its loss loosens them */
	RULE_GENERATED =
		1 << 2,         /* a tool rewrites it, and it has no effect until config names it */
	RULE_ANSWERS = 1 << 3,  /* an agent saves the user's answers in it */
	RULE_HAS_OPEN = 1 << 4, /* a folder in which some paths are ordinary */
	RULE_OPEN = 1 << 5,     /* such a path */

	RULE_HOOK = 1 << 9, /* git runs it only if it is executable */

	RULE_SECRET = 1 << 6,
	RULE_DOTENV = 1 << 7, /* loaders take an empty one in their stride */
	RULE_TOKENS = 1 << 8, /* tools need it, and it may hold tokens */
};

struct rule_match {
	unsigned traits;
	const char *what;   /* as in "editor settings"; NULL if there are no traits */
	const char *suffix; /* the end of the path, from where the rule matched */
};

/* Paths are relative to the top of the project. A link on the way to a host-run path is one too. */
struct rule_match rules_host_run(const char *path, bool is_link);

/* For a regular file or a link. An editor's or a backup copy counts as its original does. */
struct rule_match rules_secret(const char *path);

/* Whether one file name is that of an editor's or a backup copy of the other. */
bool rules_is_copy_of(const char *name, const char *original);

/* Whether a file of this name shows what a secret one should look like. */
bool rules_is_sample(const char *name);

/* Whether a folder of this name holds installed packages, in which no one opens a project. */
bool rules_holds_packages(const char *name);

/* Whether a build makes, and empties, a folder of this name. */
bool rules_holds_output(const char *name);

/* Whether a file of this name is a build's output, and so not worth reading for a key. */
bool rules_is_output(const char *name);

/* Differs once the rules do, so that no saved verdict outlives them. */
uint64_t rules_stamp(void);
