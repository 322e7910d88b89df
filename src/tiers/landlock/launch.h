/* The supervisor's part in --isolation landlock; see tiers/landlock/init.h. */
#pragma once

#include "base/error.h"

struct supervisor;
struct limits;

struct bare {
	int outer_reaper_pidfd;
	int folder_fd; /* holds the private folder's lock */
};

#define BARE_CLOSED ((struct bare){ .outer_reaper_pidfd = -1, .folder_fd = -1 })

/* For limits whose cgroup is open. With no namespace, only a cgroup can count processes. */
int bare_check_limits(struct limits *limits, struct error *err);

/* Completes the plan, and makes the cgroup and the private folder. */
int bare_prepare(struct supervisor *supervisor, const char *result_path, struct error *err);

/* Starts the command. */
int bare_start(struct supervisor *supervisor, struct error *err);

/* Waits for the last process, and removes the private folder. Does nothing on other tiers. */
void bare_close(struct supervisor *supervisor);
