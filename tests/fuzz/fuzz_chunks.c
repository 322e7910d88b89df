#include "fuzz.h"
#include "net/wire/body.h"

/* Decodes a chunked body that arrives `step` bytes at a time. */
static enum body_event decode(struct cursor all, size_t step, struct text *out, size_t *used)
{
	AUTO_POOL struct pool pool = { 0 };
	struct body body = body_begin(&(struct head){ .framing = FRAMING_CHUNKED });
	enum body_event event = BODY_INCOMPLETE;
	*used = 0;
	for (size_t come = 0; event == BODY_INCOMPLETE && come < all.left;) {
		come = min_u64(come + step, all.left);
		struct cursor rest = cursor_over(all.at + *used, come - *used), piece;
		while ((event = body_next(&body, &rest, &piece)) == BODY_DATA)
			text_add(out, (const char *)piece.at, piece.left);
		*used = come - rest.left;
		if (event == BODY_END && http_read_trailers(&pool, piece, &(struct fields){ 0 }))
			event = BODY_MALFORMED;
	}
	return event;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_TEXT struct text whole = { 0 }, trickled = { 0 };
	size_t used, used_slowly;
	enum body_event event = decode(cursor_over(data, size), size, &whole, &used);
	REQUIRE(decode(cursor_over(data, size), 1, &trickled, &used_slowly) == event);
	REQUIRE(whole.size == trickled.size &&
		memcmp(text_string(&whole), text_string(&trickled), whole.size) == 0);
	REQUIRE(event != BODY_END || used == used_slowly);
	return 0;
}
