/*
 * The watcher is a process of its own, so that it outlives a supervisor that is killed or stopped.
 * It looks where inotify has news, and now and then everywhere, so too few watches only make it
 * slower. It reacts to a change: it can't prevent one.
 *
 * The supervisor sends MESSAGE_REPORT, with an enum watcher_request and a record's label. The
 * answer is MESSAGE_FINISHED, with the number of changed files and perhaps packed lists of
 * findings. At any time there may come MESSAGE_COVER, MESSAGE_NEWS, or a last MESSAGE_FAILED.
 */
#pragma once

#include "workspace/authors.h"

enum watcher_request {
	WATCHER_TELL,   /* only what it has found so far */
	WATCHER_LOOK,   /* everywhere, first */
	WATCHER_RECORD, /* a command has ended */
	WATCHER_FINISH, /* the same, and no process is left */
};

/* The packed lists of MESSAGE_COVER, whose value is an enum step_kind. */
enum cover_part {
	COVER_PATH,
	COVER_ORIGIN,
	COVER_TEXT,
	COVER_PART_COUNT,
};

struct watcher_orders {
	int channel_fd;
	int sandbox_pidfd; /* of the last of its processes to end */
	int64_t started_ns;
	bool has_copies; /* the tier can show a private copy */
	struct write_counts (*count_writes)(const void *context);
	const void *context;
	int *proc_fd; /* for that; MESSAGE_READY may bring it */
};

/* For the watcher's process. Returns when the workspace's run has been recorded, or has failed. */
void watcher_run(struct workspace *workspace, const struct watcher_orders *orders);
