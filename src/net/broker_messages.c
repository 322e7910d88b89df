#include "net/broker_messages.h"

#define BROKER_UP (BROKER_RUNNING | BROKER_RELOADING | BROKER_REPORTING)
#define TEXT MESSAGE_OF(broker_text_message, 0), MESSAGE_TEXT(broker_text_message, text)

static const struct message_rule RULES[] = {
	[TO_BROKER_MAKE_AUTHORITY] = { BROKER_AWAITS_CONFIG },
	[TO_BROKER_CONFIG] = { BROKER_AWAITS_CONFIG | BROKER_SERVES,
			       MESSAGE_OF(broker_config_message, 4) },
	[TO_BROKER_LISTEN] = { BROKER_SERVES, MESSAGE_OF(broker_listen_message, 1) },
	[TO_BROKER_GO] = { BROKER_SERVES, MESSAGE_OF(broker_go_message, 1) },
	[TO_BROKER_ANSWER] = { BROKER_SERVES, MESSAGE_OF(broker_answer_message, 0) },
	[TO_BROKER_REPORT] = { BROKER_SERVES },

	[FROM_BROKER_AUTHORITY] = { BROKER_MAKING_AUTHORITY, TEXT },
	[FROM_BROKER_READY] = { BROKER_STARTING | BROKER_RELOADING },
	[FROM_BROKER_FAILED] = { BROKER_MAKING_AUTHORITY | BROKER_STARTING | BROKER_UP, TEXT },
	[FROM_BROKER_QUESTION] = { BROKER_UP, MESSAGE_OF(broker_question_message, 0),
				   MESSAGE_TEXT(broker_question_message, target) },
	[FROM_BROKER_NOTICE] = { BROKER_UP, TEXT },
	[FROM_BROKER_REFUSED] = { BROKER_REPORTING, MESSAGE_OF(broker_refused_message, 0),
				  MESSAGE_TEXT(broker_refused_message, text) },
	[FROM_BROKER_SUMMARY] = { BROKER_REPORTING, MESSAGE_OF(broker_summary_message, 0) },
};

const struct protocol BROKER_PROTOCOL = { RULES, COUNT_OF(RULES), sizeof(struct broker_message) };

int broker_send(int channel_fd, struct broker_message message)
{
	return channel_send(channel_fd, &BROKER_PROTOCOL, &message, 0);
}

int broker_receive(int channel_fd, unsigned phase, struct broker_message *message)
{
	return channel_receive(channel_fd, &BROKER_PROTOCOL, phase, message);
}

void broker_close_fds(struct broker_message *message)
{
	channel_close_fds(&BROKER_PROTOCOL, message);
}
