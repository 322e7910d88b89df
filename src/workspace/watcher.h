/*
 * The watcher is a process of its own, so that it outlives a supervisor that is killed or stopped.
 * It looks where inotify has news, and now and then everywhere, so too few watches only make it
 * slower. It reacts to a change: it can't prevent one.
 */
#pragma once

#include "workspace/authors.h"
#include "workspace/watcher_messages.h"

struct watcher_config {
	int channel_fd;
	int sandbox_pidfd; /* of the last of its processes to end */
	int64_t started_ns;
	bool has_copies; /* the tier can show a private copy */
	struct write_counts (*count_writes)(const void *context);
	const void *context;
	int *proc_fd; /* for that; TO_WATCHER_PROC may bring it */
};

/* For the watcher's process. Returns when the workspace's run has been recorded, or has failed. */
void watcher_run(struct workspace *workspace, const struct watcher_config *config);
