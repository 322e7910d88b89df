/* Redacts what a WebSocket server sends, without holding back the end of a message. */
#pragma once

#include "wire/redact.h"

struct websocket {
	uint64_t left; /* of this frame's payload */
};

/* Moves `in` past what it has used. Fails on a frame that is masked or compressed. */
bool websocket_redact(struct websocket *websocket, struct redactor *redactor, struct cursor *in,
		      struct text *out);
