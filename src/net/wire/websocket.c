#include "net/wire/websocket.h"

#define FLAG_LAST 0x80U
#define FLAGS_OF_EXTENSIONS 0x70U
#define FLAG_CONTROL 0x08U
#define FLAG_MASKED 0x80U
#define LENGTH_IN_2_BYTES 126
#define LENGTH_IN_8_BYTES 127

/* Returns 1 for a whole header, 0 for part of one, and -1 for one that hides its payload. */
static int read_header(struct cursor *cursor, uint32_t *flags, uint64_t *length)
{
	uint32_t low, high = 0;
	if (!cursor_number(cursor, 1, flags) || !cursor_number(cursor, 1, &low))
		return 0;
	if ((*flags & FLAGS_OF_EXTENSIONS) || (low & FLAG_MASKED) ||
	    ((*flags & FLAG_CONTROL) && low >= LENGTH_IN_2_BYTES))
		return -1;
	if (low == LENGTH_IN_8_BYTES
		    ? !cursor_number(cursor, 4, &high) || !cursor_number(cursor, 4, &low)
		    : low == LENGTH_IN_2_BYTES && !cursor_number(cursor, 2, &low))
		return 0;
	*length = (uint64_t)high << 32 | low;
	return high <= INT32_MAX ? 1 : -1;
}

static void write_header(uint32_t flags, uint64_t length, struct text *out)
{
	text_put_number(out, flags, 1);
	if (length >= LENGTH_IN_2_BYTES)
		text_put_number(out, length > UINT16_MAX ? LENGTH_IN_8_BYTES : LENGTH_IN_2_BYTES,
				1);
	text_put_number(out, length, length > UINT16_MAX ? 8 : 1 + (length >= LENGTH_IN_2_BYTES));
}

/* A control frame is short, and may come in the midst of a message. It is taken whole. */
static int start_frame(struct websocket *websocket, const struct needles *needles,
		       struct cursor *in, struct text *out)
{
	struct cursor after = *in;
	uint32_t flags;
	uint64_t length;
	int status = read_header(&after, &flags, &length);
	if (status <= 0 || ((flags & FLAG_CONTROL) && after.left < length))
		return status < 0 ? status : 0;
	*in = after;
	if (flags & FLAG_CONTROL) {
		write_header(flags, length, out);
		redact_whole(needles, cursor_split(in, length), out);
		return 1;
	}

	uint64_t whole = websocket->carried + length;
	websocket->left = length;
	websocket->is_last = flags & FLAG_LAST;
	websocket->carried = websocket->is_last ? 0 : min_u64(whole, needles->longest);
	websocket->owed = whole - websocket->carried;
	write_header(flags, websocket->owed, out);
	return 1;
}

static void pass_payload(struct websocket *websocket, struct redactor *redactor, struct cursor *in,
			 struct text *out)
{
	AUTO_TEXT struct text ready = websocket->ready;
	websocket->ready = (struct text){ 0 };
	size_t size = min_u64(websocket->left, in->left);
	redactor_feed(redactor, cursor_split(in, size), &ready);
	websocket->left -= size;
	if (websocket->left == 0 && websocket->is_last)
		redactor_flush(redactor, &ready);

	size = min_u64(websocket->owed, ready.size);
	websocket->owed -= size;
	text_add(out, text_string(&ready), size);
	if (size < ready.size)
		text_add(&websocket->ready, ready.data + size, ready.size - size);
	out->failed |= ready.failed || websocket->ready.failed;
}

bool websocket_redact(struct websocket *websocket, struct redactor *redactor, struct cursor *in,
		      struct text *out)
{
	while (in->left > 0) {
		int status = websocket->left > 0
				     ? 1
				     : start_frame(websocket, redactor->needles, in, out);
		if (status <= 0)
			return status == 0;
		pass_payload(websocket, redactor, in, out);
	}
	return true;
}
