#include "net/wire/body.h"

#include <ctype.h>

struct body body_begin(const struct head *head)
{
	return (struct body){
		.framing = head->framing,
		.is_response = head->status > 0,
		.left = head->framing == FRAMING_UNTIL_CLOSE ? UINT64_MAX : head->length,
		.at = head->framing == FRAMING_CHUNKED ? BODY_AT_SIZE : BODY_AT_DATA,
	};
}

/* Extensions are checked for control characters alone, since they are not passed on. */
static bool read_size(struct cursor line, bool may_be_padded, uint64_t *size)
{
	size_t digits = 0;
	for (*size = 0; line.left > 0 && isxdigit(cursor_peek(&line));) {
		*size = *size * 16 + (uint64_t)hex_value(cursor_next(&line));
		if (++digits > BODY_SIZE_DIGITS_MAX + 1 || *size >> (4 * BODY_SIZE_DIGITS_MAX))
			return false;
	}
	if (may_be_padded)
		cursor_skip_blanks(&line);
	if (cursor_skip(&line, ";"))
		while (cursor_peek(&line) >= ' ' && cursor_peek(&line) != 0x7f)
			cursor_next(&line);
	return digits > 0 && cursor_skip(&line, "\r\n") && line.left == 0;
}

static enum body_event take_trailers(struct body *body, struct cursor *in, struct cursor *piece)
{
	size_t size = http_block_size(*in, &body->scanned);
	if (size == 0)
		return in->left >= HTTP_HEAD_BYTES_MAX ? BODY_MALFORMED : BODY_INCOMPLETE;
	*piece = cursor_split(in, size);
	return BODY_END;
}

enum body_event body_next(struct body *body, struct cursor *in, struct cursor *piece)
{
	*piece = cursor_over(in->at, 0);
	if (body->at == BODY_AT_DATA && body->left == 0) {
		if (body->framing != FRAMING_CHUNKED)
			return BODY_END;
		body->at = BODY_AT_DATA_END;
	}
	if (body->at == BODY_AT_DATA_END) {
		if (!cursor_skip(in, "\r\n"))
			return in->left < 2 ? BODY_INCOMPLETE : BODY_MALFORMED;
		body->at = BODY_AT_SIZE;
	}
	if (in->left == 0)
		return BODY_INCOMPLETE;

	if (body->at == BODY_AT_SIZE) {
		const unsigned char *end =
			memchr(in->at, '\n', min_u64(in->left, BODY_SIZE_LINE_BYTES_MAX));
		if (!end)
			return in->left < BODY_SIZE_LINE_BYTES_MAX ? BODY_INCOMPLETE
								   : BODY_MALFORMED;
		size_t size = (size_t)(end - in->at) + 1;
		if (!read_size(cursor_split(in, size), body->is_response, &body->left))
			return BODY_MALFORMED;
		body->at = body->left > 0 ? BODY_AT_DATA : BODY_AT_TRAILERS;
	}
	if (body->at == BODY_AT_TRAILERS)
		return take_trailers(body, in, piece);

	size_t size = min_u64(body->left, in->left);
	*piece = cursor_split(in, size);
	body->left -= size;
	return size > 0 ? BODY_DATA : BODY_INCOMPLETE;
}
