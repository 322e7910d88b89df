#include "tiers/guest/frame.h"

#include <errno.h>

void frame_write(struct text *out, const struct frame *frame)
{
	text_put_number(out, frame->kind, 1);
	text_put_number(out, frame->id, 4);
	text_put_number(out, frame->value, 4);
	text_put_number(out, frame->size, 2);
	if (frame->size > 0)
		text_add(out, frame->bytes, frame->size);
}

int frame_read(struct cursor *input, struct frame *frame)
{
	struct cursor rest = *input;
	uint32_t kind, size;
	if (!cursor_number(&rest, 1, &kind) || !cursor_number(&rest, 4, &frame->id) ||
	    !cursor_number(&rest, 4, &frame->value) || !cursor_number(&rest, 2, &size))
		return 0;
	if (kind >= FRAME_KIND_COUNT || size > FRAME_BYTES_MAX)
		return -EPROTO;
	frame->kind = kind;
	frame->size = size;
	frame->bytes = cursor_take(&rest, size);
	if (frame->bytes)
		*input = rest;
	return frame->bytes != NULL;
}

bool frame_take(const struct frame *frame, void *out, size_t size)
{
	if (frame->size == size)
		memcpy(out, frame->bytes, size);
	return frame->size == size;
}
