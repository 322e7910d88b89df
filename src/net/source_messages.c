#include "net/source_messages.h"

#define ANSWER MESSAGE_OF(source_answer_message, 0), MESSAGE_TEXT(source_answer_message, text)

static const struct message_rule RULES[] = {
	[TO_SOURCE_RENEW] = { SOURCE_SERVES, MESSAGE_OF(source_renew_message, 0),
			      MESSAGE_TEXT(source_renew_message, variable) },
	[FROM_SOURCE_VALUE] = { SOURCE_AWAITED, ANSWER },
	[FROM_SOURCE_FAILED] = { SOURCE_AWAITED, ANSWER },
	[TO_SOURCE_GRANT] = { SOURCE_SERVES, MESSAGE_OF(oauth_request, 0) },
	[FROM_SOURCE_GRANT] = { SOURCE_AWAITED, MESSAGE_OF(source_grant_message, 0),
				MESSAGE_TEXT(source_grant_message, text) },
};

const struct protocol SOURCE_PROTOCOL = { RULES, COUNT_OF(RULES), sizeof(struct source_message) };
