/* The messages between hutch's processes. Nothing here takes the heap. */
#pragma once

#include "base/error.h"

#define CHANNEL_FDS_MAX 32

enum message_kind {
	/* To init. */
	MESSAGE_MAPPED, /* its ids are mapped, if that is done from outside */
	MESSAGE_BASE,   /* it is in the shared memory */
	MESSAGE_CONFIG, /* and so are they */
	MESSAGE_SHARES, /* the next mounts that root has cloned for it */
	MESSAGE_JOIN,   /* join the v1 cgroup whose `tasks` file is attached */
	MESSAGE_SHOW,   /* show the cgroup hierarchy named in the text */
	MESSAGE_JOINED, /* there are no more cgroups */
	MESSAGE_GO,     /* enter the network namespace that is attached, and start the command */
	MESSAGE_SIGNAL, /* send signal `value` to the command's process group */
	MESSAGE_SIGNAL_ALL, /* send signal `value` to every process */

	/* From init. */
	MESSAGE_FAILED,      /* the command was not started; `error` says why */
	MESSAGE_READY,       /* see enum ready_fd; `value` is the KiB of private space in use */
	MESSAGE_EXEC_FAILED, /* `value` is an errno */
	MESSAGE_STOPPED,     /* the command was stopped by signal `value` */
	MESSAGE_EXITED,      /* all processes are gone; `value` is the command's wait status */

	/* To and from hutch-engine, whose FAILED has a `value` if the command may have run. */
	MESSAGE_GUEST_CONFIG, /* see tiers/guest/config.h; a later one changes the published ports
			       */
	MESSAGE_BOOTED,       /* the guest is up; a run's command has started, and its terminal is
				 attached */
	MESSAGE_COUNTERS,     /* the guest has killed `value` processes for memory, and refused the
			       * code's
			       */

	/*
	 * A broker gets ORDERS (see enum config_fd), and answers READY, with its authority's
	 * certificate as the text, or FAILED. It serves from GO, which has the list of refusals.
	 */
	MESSAGE_LISTEN,   /* to it: a socket, whose role is `value` */
	MESSAGE_QUESTION, /* from it: number `value`, about the target in the text */
	MESSAGE_ANSWER,   /* to it: to number `value`; the answer is the error's code */
	MESSAGE_NEWS,     /* from it: a sentence on a refusal that the command may be stuck on */
	MESSAGE_REFUSED, /* from it: a target, a newline and a sentence; `value` if it was a failure
			  */
	MESSAGE_FINISHED, /* from it: `value` more were refused; the code is that of writing the log
			   */
	MESSAGE_REPORT,   /* to it: send REFUSED and FINISHED for what is new */

	MESSAGE_COVER, /* see workspace/watcher.h */

	/* In a lasting sandbox; see exec.h and lasting/control.h. */
	MESSAGE_EXEC,
	MESSAGE_END_EXEC, /* end all that command `value` started, and answer on the socket attached
			   */
	MESSAGE_IDLE,     /* from init: no process is left of command `value` or any before it */
	MESSAGE_HANG_UP,  /* to a reaper: the sandbox is stopping */
	MESSAGE_KEY,      /* to a reaper: send signal `value` to its terminal's foreground job */
	MESSAGE_LEFTOVERS, /* to a reaper: the pipes that the caller has read the output from */
	MESSAGE_UPDATE,
	MESSAGE_LEND,
	MESSAGE_PAUSE,
	MESSAGE_YIELD,
	MESSAGE_STOP,
	MESSAGE_ENTRY, /* see lasting/copy_stream.h */
};

enum config_fd {
	CONFIG_TEXT,
	CONFIG_LOG,
	CONFIG_NETWORK, /* the namespace to live in, for the broker that serves --publish */
};

enum ready_fd {
	READY_ROOT,
	READY_SCRATCH,
	READY_USER_NAMESPACE,
	READY_MOUNT_NAMESPACE,
	READY_SYSV_MEMORY, /* /proc/sysvipc/shm, if asked for */
	READY_TERMINAL,    /* the pty's master, if asked for */
	READY_LISTENER, /* for the calls that the seccomp filter asks about, if there can be one */
	READY_ENGINE_ROOT, /* init's own root, if that is not READY_ROOT */
};

struct message {
	enum message_kind kind;
	int value;
	int fds[CHANNEL_FDS_MAX]; /* -1 where there is none; the receiver owns them */
	struct error error;
};

struct message message_new(enum message_kind kind, int value);
void message_close_fds(struct message *message);

int channel_send(int channel_fd, const struct message *message);

/* The same, but it waits that long for room; -1 is for ever. */
int channel_send_within(int channel_fd, const struct message *message, int timeout_ms);

/* Sends a message that has only a kind and a value. */
int channel_tell(int channel_fd, enum message_kind kind, int value);

/* Waits for a message. Returns -EPIPE once the other side is gone. */
int channel_receive(int channel_fd, struct message *message);
