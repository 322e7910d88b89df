/* A second seccomp filter, for what namespaces and mounts keep from the command on other tiers. */
#pragma once

#include "base/util.h"

enum change {
	CHANGE_MODE,
	CHANGE_OWNER,
	CHANGE_SECONDS,
	CHANGE_MICROSECONDS,
	CHANGE_NANOSECONDS,
	CHANGE_SET_ATTRIBUTE,
	CHANGE_REMOVE_ATTRIBUTE,
	CHANGE_PROCESS,
};

/* How a call's first arguments name what it changes. The new values come next. */
enum naming {
	BY_PATH,
	BY_LINK, /* a path whose last link is not followed */
	BY_FD,
	BY_FD_AND_PATH,
	BY_PID,
	BY_KIND_AND_PID,
};

/* A call that the filter asks about. */
struct asked_call {
	int number;
	enum change change;
	enum naming naming;
	unsigned flags_at;    /* the argument that holds AT_ flags; or 0 */
	unsigned one_process; /* the kind that means it */
};

/* NULL for any other call. */
const struct asked_call *landlock_filter_find(int number);

/* The usual filter must be in force too. Returns the listener, or a negative errno. */
int landlock_filter_load(int abi);
