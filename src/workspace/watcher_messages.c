#include "workspace/watcher_messages.h"

#define AT_ANY_TIME (WATCHER_RUNNING | WATCHER_ASKED)
#define TEXT MESSAGE_OF(watcher_text_message, 0), MESSAGE_TEXT(watcher_text_message, error.text)

static const struct message_rule RULES[] = {
	[TO_WATCHER_PROC] = { WATCHER_SERVES, MESSAGE_OF(watcher_proc_message, 1) },
	[TO_WATCHER_REQUEST] = { WATCHER_SERVES, MESSAGE_OF(watcher_request_message, 0),
				 MESSAGE_TEXT(watcher_request_message, label) },

	[FROM_WATCHER_FINDINGS] = { WATCHER_ASKED, MESSAGE_OF(watcher_findings_message, 1) },
	[FROM_WATCHER_COVER] = { AT_ANY_TIME, MESSAGE_OF(watcher_cover_message, 1) },
	[FROM_WATCHER_NOTICE] = { AT_ANY_TIME, TEXT },
	[FROM_WATCHER_FAILED] = { AT_ANY_TIME, TEXT },
};

const struct protocol WATCHER_PROTOCOL = { RULES, COUNT_OF(RULES), sizeof(struct watcher_message) };

int watcher_send(int channel_fd, struct watcher_message message)
{
	return channel_send(channel_fd, &WATCHER_PROTOCOL, &message, 0);
}

int watcher_receive(int channel_fd, unsigned phase, struct watcher_message *message)
{
	return channel_receive(channel_fd, &WATCHER_PROTOCOL, phase, message);
}

void watcher_close_fds(struct watcher_message *message)
{
	channel_close_fds(&WATCHER_PROTOCOL, message);
}
