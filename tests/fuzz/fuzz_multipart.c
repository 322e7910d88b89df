#include "front/envd/multipart.h"
#include "fuzz.h"

/* Feeds the parser `step` bytes at a time, and writes down what it finds. */
static void parse(const uint8_t *data, size_t size, size_t step, struct text *found)
{
	AUTO_POOL struct pool pool = { 0 };
	struct multipart parts;
	REQUIRE(multipart_begin(&pool, "multipart/form-data; boundary=\"b\"", &parts));
	struct cursor in = cursor_over(data, 0), piece;
	for (size_t given = 0;;) {
		enum multipart_event event = multipart_next(&pool, &parts, &in, &piece);
		if (event == MULTIPART_PART)
			text_printf(found, "<%s|%s>", parts.name ?: "", parts.filename ?: "");
		if (event == MULTIPART_DATA)
			text_add(found, (const char *)piece.at, piece.left);
		if (event == MULTIPART_END || event == MULTIPART_MALFORMED) {
			text_printf(found, "<%d>", event);
			return;
		}
		if (event != MULTIPART_INCOMPLETE)
			continue;
		if (given == size)
			return;
		in.left += min_u64(step, size - given);
		given += min_u64(step, size - given);
	}
}

/* How a body is cut into pieces changes nothing. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_POOL struct pool pool = { 0 };
	multipart_begin(&pool, size > 0 ? pool_copy(&pool, (const char *)data, size) : "",
			&(struct multipart){ 0 });

	AUTO_TEXT struct text whole = { 0 }, bytewise = { 0 };
	parse(data, size, size, &whole);
	parse(data, size, 1, &bytewise);
	REQUIRE(whole.size == bytewise.size &&
		memcmp(text_string(&whole), text_string(&bytewise), whole.size) == 0);
	return 0;
}
