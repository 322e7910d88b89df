/* What a lasting sandbox's server and its clients tell each other. A connection carries one
 * request. */
#pragma once

#include "init/identity.h"
#include "init/messages.h"
#include "supervisor/terminal/escape.h"

enum server_message_kind {
	/* The requests. Any may be answered by FAILED. */
	TO_SERVER_EXEC,       /* answered by STARTED, news of the command, and then RESULT */
	TO_SERVER_ATTACH,     /* the same */
	TO_SERVER_UPDATE,     /* by any NOTICE, and then DONE */
	TO_SERVER_OPEN_FILES, /* by FILES */
	TO_SERVER_PAUSE, /* by LOCK. The processes stand still until the client's side closes, and
			    DONE follows */
	TO_SERVER_YIELD, /* the same, but the sandbox stops, and starts again */
	TO_SERVER_STOP,  /* by RESULT */

	/* While a command runs. */
	TO_SERVER_SIGNAL,
	TO_SERVER_CANCEL,
	TO_SERVER_LEFTOVERS,
	TO_SERVER_DETACH, /* the server then closes the connection */

	FROM_SERVER_FAILED,
	FROM_SERVER_DONE,
	FROM_SERVER_STARTED,
	FROM_SERVER_STOPPED,
	FROM_SERVER_NOTICE,
	FROM_SERVER_QUESTION, /* its text is empty once none waits */
	FROM_SERVER_WANTED,   /* by another terminal; answered by DETACH */
	FROM_SERVER_RESULT,
	FROM_SERVER_FILES,
	FROM_SERVER_LOCK,

	TO_SERVER_DESCRIBE, /* a request, answered by DESCRIPTION */
	FROM_SERVER_DESCRIPTION,
	TO_SERVER_BLAME,          /* after a RESULT; answered by another, with only notes */
	TO_SERVER_YIELD_IF_IDLE,  /* a request like YIELD, if nothing would be lost by that */
	TO_SERVER_STOP_TO_REMOVE, /* like STOP, but the changes are not summed up */
	TO_SERVER_SUSPEND, /* a request, answered by DONE. The processes stand still from then on */
	TO_SERVER_CONTINUE, /* likewise, and they go on */
};

enum server_phase {
	/* Of the server, for one connection. */
	SERVER_AWAITS_REQUEST = 1 << 0,
	SERVER_HAS_REQUEST = 1 << 1,

	/* Of a client. */
	CLIENT_AWAITS_DONE = 1 << 2,
	CLIENT_AWAITS_COMMAND = 1 << 3,
	CLIENT_AWAITS_RESULT = 1 << 4,
	CLIENT_AWAITS_FILES = 1 << 5,
	CLIENT_AWAITS_LOCK = 1 << 6,
	CLIENT_AWAITS_DESCRIPTION = 1 << 10,
};

enum update_part {
	UPDATE_ADDED,
	UPDATE_REMOVED,
	UPDATE_PART_COUNT,
};

struct update_message {
	int lists_fd; /* see enum update_part */
};

struct attach_message {
	int number; /* or 0, for the one command that is detached */
};

struct detach_message {
	char modes[ESCAPE_MODES_BYTES_MAX];
};

enum description_part {
	DESCRIPTION_OPTIONS,
	DESCRIPTION_WORKSPACE,
	DESCRIPTION_COMMAND,
	DESCRIPTION_PORTS,     /* pairs of a port inside, and where it is published or "" */
	DESCRIPTION_QUESTIONS, /* pairs of an ID and a host with its port */
	DESCRIPTION_DETACHED,  /* pairs of a command's number and what is known of it */
	DESCRIPTION_LOG,
	DESCRIPTION_PART_COUNT,
};

struct description_message {
	int lists_fd; /* see enum description_part */
};

struct command_started_message {
	int terminal_fd;
	int backlog_fd; /* what it wrote while it was detached, or -1 */
	int number;
	bool has_lost_output;

	/* The limits on what the client writes for the command. */
	uint64_t bytes_per_second, bytes;
};

struct notice_message {
	bool is_minor;
	char text[ERROR_TEXT_MAX];
};

struct result_message {
	int result_fd;
	int wait_status;
};

enum files_part {
	FILES_WRITABLE,
	FILES_HOME,
	FILES_DIRECTORY,
	FILES_GUEST_MOUNTS, /* if the root is on a guest's disk */
	FILES_PART_COUNT,
};

struct files_message {
	struct handles handles; /* the root, and the namespaces */
	int lists_fd;           /* see enum files_part */
	struct identity identity;
};

enum blame_part {
	BLAME_WORDS,
	BLAME_OUTPUTS,
	BLAME_PART_COUNT,
};

struct blame_message {
	int lists_fd; /* see enum blame_part */
	bool tells_terminal;
};

struct lock_message {
	int layer_fd;
};

struct server_message {
	enum server_message_kind kind;
	MESSAGE_BODY union {
		struct exec_message exec;
		struct attach_message attach;
		struct detach_message detach;
		struct update_message update;
		struct description_message description;
		struct signal_message signal;
		struct leftovers_message leftovers;
		struct failed_message failed;
		struct command_started_message started;
		struct notice_message notice;
		struct result_message result;
		struct files_message files;
		struct blame_message blame;
		struct lock_message lock;
	};
};

extern const struct protocol SERVER_PROTOCOL;

int server_send(int channel_fd, struct server_message message); /* it never waits */
int server_receive(int channel_fd, unsigned phase, struct server_message *message);
void server_close_fds(struct server_message *message);
