/* What the supervisor and the watcher tell each other. */
#pragma once

#include "base/channel.h"
#include "init/layout.h"

#define WATCHER_LABEL_BYTES 1024

enum watcher_message_kind {
	TO_WATCHER_PROC,
	TO_WATCHER_REQUEST, /* answered by FINDINGS */

	FROM_WATCHER_FINDINGS,
	FROM_WATCHER_COVER,
	FROM_WATCHER_NOTICE,
	FROM_WATCHER_FAILED, /* its last */
};

enum watcher_phase {
	WATCHER_SERVES = 1 << 0,

	/* Of the supervisor. */
	WATCHER_RUNNING = 1 << 1,
	WATCHER_ASKED = 1 << 2,
};

enum watcher_request {
	WATCHER_TELL,   /* only what it has found so far */
	WATCHER_LOOK,   /* everywhere, first */
	WATCHER_RECORD, /* a command has ended */
	WATCHER_FINISH, /* the same, and no process is left */
};

struct watcher_proc_message {
	int proc_fd; /* the sandbox's */
};

struct watcher_request_message {
	enum watcher_request request;
	char label[WATCHER_LABEL_BYTES]; /* for the record; or "" */
};

struct watcher_findings_message {
	int lists_fd; /* or -1 */
	size_t changed_files;
};

enum cover_part {
	COVER_PATH,
	COVER_LABEL,
	COVER_TEXT,
	COVER_PART_COUNT,
};

struct watcher_cover_message {
	int lists_fd; /* see enum cover_part */
	enum step_kind kind;
	enum origin_kind origin;
};

struct watcher_text_message {
	struct error error;
};

struct watcher_message {
	enum watcher_message_kind kind;
	MESSAGE_BODY union {
		struct watcher_proc_message proc;
		struct watcher_request_message request;
		struct watcher_findings_message findings;
		struct watcher_cover_message cover;
		struct watcher_text_message notice, failed;
	};
};

extern const struct protocol WATCHER_PROTOCOL;

int watcher_send(int channel_fd, struct watcher_message message); /* it never waits */
int watcher_receive(int channel_fd, unsigned phase, struct watcher_message *message);
void watcher_close_fds(struct watcher_message *message);
