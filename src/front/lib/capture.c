#include "front/lib/capture.h"

static void trim(struct capture *capture)
{
	struct text *kept = &capture->kept;
	size_t surplus = excess(kept->size, capture->bytes_max), head = capture->bytes_max / 2;
	if (surplus == 0)
		return;
	kept->size -= surplus;
	memmove(kept->data + head, kept->data + head + surplus, kept->size - head + 1);
	capture->omitted += surplus;
}

void capture_add(struct capture *capture, const char *bytes, size_t size)
{
	text_add(&capture->kept, bytes, size);
	if (excess(capture->kept.size, capture->bytes_max) > capture->bytes_max / 2)
		trim(capture);
}

struct hutch_output capture_output(struct capture *capture)
{
	trim(capture);
	size_t size = capture->kept.size;
	return (struct hutch_output){ text_string(&capture->kept), size,
				      capture->omitted > 0 ? capture->bytes_max / 2 : size,
				      capture->omitted };
}
