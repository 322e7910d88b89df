#include "wire/websocket.h"

#define FLAGS_OF_EXTENSIONS 0x70U
#define FLAG_MASKED 0x80U
#define LENGTH_IN_2_BYTES 126
#define LENGTH_IN_8_BYTES 127

/* Returns 1 for a whole header, 0 for part of one, and -1 for one that hides its payload. */
static int read_header(struct cursor *cursor, uint64_t *length)
{
	uint32_t flags, low, high = 0;
	if (!cursor_number(cursor, 1, &flags) || !cursor_number(cursor, 1, &low))
		return 0;
	if ((flags & FLAGS_OF_EXTENSIONS) || (low & FLAG_MASKED))
		return -1;
	if (low == LENGTH_IN_8_BYTES
		    ? !cursor_number(cursor, 4, &high) || !cursor_number(cursor, 4, &low)
		    : low == LENGTH_IN_2_BYTES && !cursor_number(cursor, 2, &low))
		return 0;
	*length = (uint64_t)high << 32 | low;
	return 1;
}

bool websocket_redact(struct websocket *websocket, struct redactor *redactor, struct cursor *in,
		      struct text *out)
{
	while (in->left > 0) {
		if (websocket->left == 0) {
			struct cursor after = *in;
			int status = read_header(&after, &websocket->left);
			if (status <= 0)
				return status == 0;
			text_add(out, (const char *)in->at, in->left - after.left);
			*in = after;
		}
		size_t size = min_u64(websocket->left, in->left);
		redactor_feed(redactor, cursor_over(cursor_take(in, size), size), out);
		websocket->left -= size;
		if (websocket->left == 0)
			redactor_flush(redactor, out);
	}
	return true;
}
