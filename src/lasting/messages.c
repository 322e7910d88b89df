#include "lasting/messages.h"

#define CLIENT_AWAITS_ANY                                                                          \
	(CLIENT_AWAITS_DONE | CLIENT_AWAITS_COMMAND | CLIENT_AWAITS_RESULT | CLIENT_AWAITS_FILES | \
	 CLIENT_AWAITS_LOCK | CLIENT_AWAITS_DESCRIPTION)

static const struct message_rule RULES[] = {
	[TO_SERVER_EXEC] = { SERVER_AWAITS_REQUEST, MESSAGE_OF(exec_message, 5) },
	[TO_SERVER_ATTACH] = { SERVER_AWAITS_REQUEST, MESSAGE_OF(attach_message, 0) },
	[TO_SERVER_UPDATE] = { SERVER_AWAITS_REQUEST, MESSAGE_OF(update_message, 1) },
	[TO_SERVER_DESCRIBE] = { SERVER_AWAITS_REQUEST },
	[TO_SERVER_OPEN_FILES] = { SERVER_AWAITS_REQUEST },
	[TO_SERVER_PAUSE] = { SERVER_AWAITS_REQUEST },
	[TO_SERVER_YIELD] = { SERVER_AWAITS_REQUEST },
	[TO_SERVER_YIELD_IF_IDLE] = { SERVER_AWAITS_REQUEST },
	[TO_SERVER_STOP_TO_REMOVE] = { SERVER_AWAITS_REQUEST },
	[TO_SERVER_SUSPEND] = { SERVER_AWAITS_REQUEST },
	[TO_SERVER_CONTINUE] = { SERVER_AWAITS_REQUEST },
	[TO_SERVER_STOP] = { SERVER_AWAITS_REQUEST },
	[TO_SERVER_SIGNAL] = { SERVER_HAS_REQUEST, MESSAGE_OF(signal_message, 0) },
	[TO_SERVER_BLAME] = { SERVER_HAS_REQUEST, MESSAGE_OF(blame_message, 1) },
	[TO_SERVER_CANCEL] = { SERVER_HAS_REQUEST },
	[TO_SERVER_LEFTOVERS] = { SERVER_HAS_REQUEST, MESSAGE_OF(leftovers_message, 2) },
	[TO_SERVER_DETACH] = { SERVER_HAS_REQUEST, MESSAGE_OF(detach_message, 0),
			       MESSAGE_TEXT(detach_message, modes) },

	[FROM_SERVER_FAILED] = { CLIENT_AWAITS_ANY, MESSAGE_OF(failed_message, 0),
				 MESSAGE_TEXT(failed_message, error.text) },
	[FROM_SERVER_DONE] = { CLIENT_AWAITS_DONE },
	[FROM_SERVER_STARTED] = { CLIENT_AWAITS_COMMAND, MESSAGE_OF(command_started_message, 2) },
	[FROM_SERVER_STOPPED] = { CLIENT_AWAITS_COMMAND, MESSAGE_OF(signal_message, 0) },
	[FROM_SERVER_NOTICE] = { CLIENT_AWAITS_COMMAND | CLIENT_AWAITS_DONE,
				 MESSAGE_OF(notice_message, 0),
				 MESSAGE_TEXT(notice_message, text) },
	[FROM_SERVER_QUESTION] = { CLIENT_AWAITS_COMMAND, MESSAGE_OF(notice_message, 0),
				   MESSAGE_TEXT(notice_message, text) },
	[FROM_SERVER_WANTED] = { CLIENT_AWAITS_COMMAND },
	[FROM_SERVER_RESULT] = { CLIENT_AWAITS_COMMAND | CLIENT_AWAITS_RESULT,
				 MESSAGE_OF(result_message, 1) },
	[FROM_SERVER_DESCRIPTION] = { CLIENT_AWAITS_DESCRIPTION,
				      MESSAGE_OF(description_message, 1) },
	[FROM_SERVER_FILES] = { CLIENT_AWAITS_FILES, MESSAGE_OF(files_message, HANDLE_COUNT + 1) },
	[FROM_SERVER_LOCK] = { CLIENT_AWAITS_LOCK, MESSAGE_OF(lock_message, 1) },
};

const struct protocol SERVER_PROTOCOL = { RULES, COUNT_OF(RULES), sizeof(struct server_message) };

int server_send(int channel_fd, struct server_message message)
{
	return channel_send(channel_fd, &SERVER_PROTOCOL, &message, 0);
}

int server_receive(int channel_fd, unsigned phase, struct server_message *message)
{
	return channel_receive(channel_fd, &SERVER_PROTOCOL, phase, message);
}

void server_close_fds(struct server_message *message)
{
	channel_close_fds(&SERVER_PROTOCOL, message);
}
