/* What the supervisor and a broker tell each other. A broker has been reading hostile bytes, so its
 * messages are hostile too. */
#pragma once

#include "base/channel.h"

#define BROKER_TARGET_BYTES 272 /* a host name and a port */

enum broker_message_kind {
	TO_BROKER_MAKE_AUTHORITY, /* answered by AUTHORITY, while the plan is still being made */
	TO_BROKER_CONFIG,         /* answered by READY; a later one changes the rules */
	TO_BROKER_LISTEN,
	TO_BROKER_GO,
	TO_BROKER_ANSWER,
	TO_BROKER_REPORT, /* answered by any REFUSED, and SUMMARY; so is the channel's end */

	FROM_BROKER_AUTHORITY, /* its certificate */
	FROM_BROKER_READY,
	FROM_BROKER_FAILED,
	FROM_BROKER_QUESTION,
	FROM_BROKER_NOTICE, /* of a refusal that the command may be stuck on */
	FROM_BROKER_REFUSED,
	FROM_BROKER_SUMMARY,
};

enum broker_phase {
	/* Of the broker. */
	BROKER_AWAITS_CONFIG = 1 << 0,
	BROKER_SERVES = 1 << 1,

	/* Of the supervisor. */
	BROKER_STARTING = 1 << 2,
	BROKER_RUNNING = 1 << 3,
	BROKER_RELOADING = 1 << 4,
	BROKER_REPORTING = 1 << 5,
	BROKER_MAKING_AUTHORITY = 1 << 6,
};

struct broker_config_message {
	int config_fd;
	int log_fd;
	int network_fd; /* the namespace to live in, for the broker that serves --publish */
	int source_fd;  /* see source_messages.h */
};

struct broker_listen_message {
	int fd;
	int role;
};

struct broker_go_message {
	int refusals_fd;
};

struct broker_answer_message {
	int number;
	int answer; /* an enum answer */
};

struct broker_text_message {
	char text[ERROR_TEXT_MAX];
};

struct broker_question_message {
	int number;
	char target[BROKER_TARGET_BYTES];
};

struct broker_refused_message {
	int is_failure;                   /* as against a rule's doing */
	char target[BROKER_TARGET_BYTES]; /* it may lack its end */
	char text[ERROR_TEXT_MAX];
};

struct broker_summary_message {
	int unreported_count; /* of refusals */
	int log_error;
};

struct broker_message {
	enum broker_message_kind kind;
	MESSAGE_BODY union {
		struct broker_config_message config;
		struct broker_listen_message listen;
		struct broker_go_message go;
		struct broker_answer_message answer;
		struct broker_text_message authority, failed, notice;
		struct broker_question_message question;
		struct broker_refused_message refused;
		struct broker_summary_message summary;
	};
};

extern const struct protocol BROKER_PROTOCOL;

int broker_send(int channel_fd, struct broker_message message); /* it never waits */
int broker_receive(int channel_fd, unsigned phase, struct broker_message *message);
void broker_close_fds(struct broker_message *message);
