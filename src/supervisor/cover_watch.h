/*
 * Keeps covers in place. When the host renames a new file over a covered one, the kernel drops the
 * mount, and the sandbox sees the new file as it is.
 *
 * Folders are watched with dnotify, whose signal is WATCH_SIGNAL. Closing an inotify descriptor
 * waits about 10 ms for the kernel, longer than a whole run, and a user may have only 128 of them.
 */
#pragma once

#include <signal.h>

#include "base/channel.h"
#include "base/signals.h"
#include "plan/core/plan.h"
#include "result/result.h"

#define WATCH_FOLDERS_MAX 256
#define WATCH_POLL_MS 10 /* for folders that give no signal */

struct watched {
	uint64_t inode, born_ns; /* of what a pin holds */
	bool needs_cover;
	bool was_replaced;
};

struct watch {
	struct pool pool;
	const struct plan *plan;
	const int *handles;      /* borrowed; indexed by enum ready_fd */
	struct watched *watched; /* one for each step */
	int folder_fds[WATCH_FOLDERS_MAX];
	size_t folder_count;
	bool must_poll;
};

/* The caller has WATCH_SIGNAL blocked. */
int watch_start(struct watch *watch, const struct plan *plan, const int *handles,
		struct error *err);

/* Lays the covers that the layout has gained since it had `old_count` steps. */
int watch_extend(struct watch *watch, size_t old_count, struct error *err);

/* Takes all covers away, from a sandbox that has no process. */
int watch_lift(struct watch *watch, struct error *err);

/* Drops the news of the steps from `first` on. */
void watch_forget(struct watch *watch, size_t first);

/* Watches the folders as they are now, with signals for the calling process. */
void watch_folders(struct watch *watch);

/* Covers again whatever has lost its cover. If that fails, the run must end. */
int watch_check(struct watch *watch, struct error *err);

/* Reports what was replaced since the last report. */
void watch_report(struct watch *watch, struct result *result);

void watch_close(struct watch *watch);
