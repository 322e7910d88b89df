/*
 * Keeps covers in place. When the host renames a new file over a covered one, the kernel drops the
 * mount, and the sandbox sees the new file as it is.
 *
 * Folders are watched with dnotify, whose signal is WATCH_SIGNAL. Closing an inotify descriptor
 * waits about 10 ms for the kernel, longer than a whole run, and a user may have only 128 of them.
 */
#pragma once

#include <signal.h>

#include "base/signals.h"
#include "init/handles.h"
#include "plan/live_guards.h"
#include "result/result.h"

#define WATCH_FOLDERS_MAX 256
#define WATCH_POLL_MS 10 /* for folders that give no signal */

struct watched {
	uint64_t inode, born_ns; /* of what a pin holds */
	bool needs_cover;
	bool was_replaced;
};

struct cover_watch {
	struct pool pool;
	const struct live_guards *guards;
	const struct handles *handles; /* borrowed */
	struct watched *watched;       /* one for each step */
	int folder_fds[WATCH_FOLDERS_MAX];
	size_t folder_count;
	bool must_poll;
};

/* The caller has WATCH_SIGNAL blocked. */
int cover_watch_start(struct cover_watch *watch, const struct live_guards *guards,
		      const struct handles *handles, struct error *err);

/* Lays the covers that the layout has gained since it had `old_count` steps. */
int cover_watch_extend(struct cover_watch *watch, size_t old_count, struct error *err);

/* Takes all covers away, from a sandbox that has no process. */
int cover_watch_lift(struct cover_watch *watch, struct error *err);

/* Drops the news of the steps from `first` on. */
void cover_watch_forget(struct cover_watch *watch, size_t first);

/* Watches the folders as they are now, with signals for the calling process. */
void cover_watch_folders(struct cover_watch *watch);

/* Covers again whatever has lost its cover. If that fails, the run must end. */
int cover_watch_check(struct cover_watch *watch, struct error *err);

/* Reports what was replaced since the last report. */
void cover_watch_report(struct cover_watch *watch, struct result *result);

void cover_watch_close(struct cover_watch *watch);
