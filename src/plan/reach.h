/* What a command finds at one path, and why. It is read off the layout that init builds. */
#pragma once

#include "plan/core/plan.h"

enum reach_level {
	REACH_NONE,   /* what the host has there doesn't show */
	REACH_DENIED, /* it shows, and can't be opened */
	REACH_BLANK,  /* it opens, without its secrets */
	REACH_READ,
	REACH_FIXED, /* it can be written, but not renamed or removed */
	REACH_WRITE,
};

struct reach {
	enum reach_level level;
	const char *path;   /* where the links on the way lead */
	bool exists;        /* on the host */
	bool is_missing;    /* there: the opposite, unless hutch couldn't look */
	bool is_socket;     /* there */
	bool is_holder;     /* a folder that isn't shared, but is there to hold what is */
	const char *access; /* as step_access_name() gives, or "none" */
	const char *origin; /* the label of what decides it */
	const char *reason; /* completes "PATH is ..." */
	const char *flag;   /* what would give more, ready for a shell; or NULL */
	bool is_sensitive;  /* that may give away a secret, or a way to run code on the host */
};

/* NULL for a step that only holds others, or is hutch's own. */
const char *step_access_name(const struct step *step);

/* `path` is absolute. Links on the way may be hostile, and are only read. */
struct reach reach_find(struct pool *pool, const struct plan *plan, const struct layout *layout,
			const char *path);

/* "PATH is REASON. To ... it: FLAG" */
const char *reach_describe(struct pool *pool, const struct reach *reach);
