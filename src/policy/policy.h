/* What the user asked for, as typed. Paths are looked up later, when a plan is made from it. */
#pragma once

#include "base/pool.h"
#include "base/units.h"
#include "net/rules/policy.h"
#include "policy/tier.h"

#define POLICY_GRANTS_MAX 256
#define POLICY_KEEPS_MAX 16
#define POLICY_APPARMOR_NAME_MAX 64
#define POLICY_USER_NAME_MAX 32

/* A limit's value when no flag set it, and when a flag said "none". */
#define LIMIT_DEFAULT UINT64_C(0)
#define LIMIT_NONE UINT64_MAX

#define POLICY_PATHS_MAX 8192 /* that are shared, hidden or protected */

#define LIMITS_DEFAULT_PIDS 4096
#define LIMITS_DEFAULT_MEMORY_PERCENT 75
#define LIMITS_DEFAULT_TEMP_SHARE_OF_RAM 4 /* a quarter */

enum limit {
	LIMIT_MEMORY,
	LIMIT_CPUS,
	LIMIT_PIDS,
	LIMIT_DISK,
	LIMIT_IO_RATE,
	LIMIT_TIMEOUT,
	LIMIT_CPU_TIME,
	LIMIT_COUNT,
};

struct grant {
	const char *source;
	const char *dest; /* NULL: the same path inside */
	bool writable;
	bool is_socket;
};

/* The kind of place that a setting came from. Code decides by this, and only shows `origin`. */
enum setting_source {
	SETTING_FROM_FLAG,
	SETTING_FROM_FILE,    /* a definition that is none of the next two */
	SETTING_FROM_PROJECT, /* the project's hutch.yaml, or the file that --config names */
	SETTING_FROM_PROFILE,
	SETTING_FROM_SRT,
	SETTING_FROM_SRT_CREDENTIALS, /* the "credentials" section of that file */
	SETTING_FROM_REGISTRY,        /* a package manager's settings */
};

/* One use of an option. */
struct setting {
	const struct option_spec *option;
	const char *value;  /* "" for a switch */
	const char *origin; /* a file and a line, or a profile; NULL for a flag */
	bool is_off;        /* a switch that is set to false */
	enum setting_source source;
};

struct setting_list {
	struct setting *items;
	size_t count;
};

struct policy {
	struct pool pool;
	enum tier tier;
	bool emulates_vm;
	bool nested, gpu;
	struct strings apparmor; /* profiles */
	const char *workspace;   /* NULL: the current folder */
	bool no_workspace;
	bool cow, cow_copies;
	const char *name;          /* of the sandbox that keeps the layer; or NULL */
	const char *from;          /* NAME[@TAG]; or NULL */
	const char *from_settings; /* what that brought; see definition/from.h */
	struct grant *grants;
	size_t grant_count;
	struct strings hides, protects;
	struct strings keeps;
	struct strings files; /* DEST=TEXT */
	const char *image;    /* or NULL */
	const char *user;     /* the account inside, if that is not a likeness of the launcher's */
	bool sudo;
	struct strings setup; /* shell lines */
	struct strings env;   /* NAME or NAME=VALUE */
	struct strings env_files;
	struct network_policy network;
	uint64_t limits[LIMIT_COUNT];
	const char *result_path;
	const char *cwd; /* inside, as typed; or NULL */
	struct strings command;

	/* Every option that was applied, as "--name" or "--name=value". They make this policy
	 * again. */
	struct strings words;
	const char *profile;          /* the one that those came from in part; or NULL */
	struct setting_list settings; /* the same as `words`, with where each came from */
	struct strings notices;       /* of files and profiles, to say before the command starts */
};

static inline void policy_free(struct policy *policy)
{
	pool_free(&policy->pool);
}

static inline const struct tier_abilities *policy_tier(const struct policy *policy)
{
	return &TIERS[policy->tier];
}

/* Whether the launcher's toolchains and package settings come along. */
static inline bool policy_brings_tools(const struct policy *policy)
{
	return !policy->image && !policy->user;
}

/* Landlock forbids all mounts, in any namespace. */
static inline bool policy_uses_landlock(const struct policy *policy)
{
	return policy_tier(policy)->has_landlock && !policy->nested;
}

/* Whether a flag set this limit to a value. */
static inline bool policy_limits(const struct policy *policy, enum limit limit)
{
	return policy->limits[limit] != LIMIT_DEFAULT && policy->limits[limit] != LIMIT_NONE;
}

static inline const char *grant_flag(const struct grant *grant)
{
	if (grant->is_socket)
		return "--socket";
	return grant->writable ? "--write" : "--read";
}
