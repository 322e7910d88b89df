/*
 * Redacts what a WebSocket server sends, without holding back the end of a message. A secret may
 * span the frames of one message, so the last bytes of each are moved to the next.
 */
#pragma once

#include "net/wire/redact.h"

struct websocket {
	uint64_t left;  /* of this frame's payload, to be read */
	uint64_t owed;  /* and to be written */
	size_t carried; /* what goes over to the next frame */
	bool is_last;
	struct text ready; /* redacted, and not yet written; the owner frees it */
};

/* Moves `in` past what it has used. Fails on a frame that is masked or compressed. */
bool websocket_redact(struct websocket *websocket, struct redactor *redactor, struct cursor *in,
		      struct text *out);
