#include "fuzz.h"
#include "net/wire/swap.h"
#include "net/wire/websocket.h"

#define SECRET "made-up-made"
#define PLACEHOLDER "hutch-secret-0"

static bool has_secret(const struct text *text)
{
	return memmem(text_string(text), text->size, SECRET, strlen(SECRET));
}

static void check_stream(const struct needles *needles, struct cursor bytes, size_t step)
{
	AUTO_TEXT struct text whole = { 0 }, pieces = { 0 };
	redact_whole(needles, bytes, &whole);
	REQUIRE(whole.size == bytes.left && !has_secret(&whole));

	struct redactor redactor = { needles };
	for (size_t size; (size = min_u64(step, bytes.left)) > 0;)
		redactor_feed(&redactor, cursor_split(&bytes, size), &pieces);
	redactor_flush(&redactor, &pieces);
	redactor_free(&redactor);
	REQUIRE(pieces.size == whole.size &&
		memcmp(text_string(&pieces), text_string(&whole), whole.size) == 0);
}

/* Returns whether the bytes end with a frame. */
static bool redact_frames(const struct needles *needles, struct cursor bytes, struct text *out)
{
	struct redactor redactor = { needles };
	struct websocket websocket = { 0 };
	bool is_whole = websocket_redact(&websocket, &redactor, &bytes, out) && bytes.left == 0 &&
			websocket.left == 0;
	REQUIRE(websocket.left > 0 || websocket.owed == 0);
	REQUIRE(websocket.left > 0 || websocket.ready.size + redactor.held == websocket.carried);
	redactor_pause(&redactor, true, &(size_t){ 0 }, &websocket.ready);
	redactor_free(&redactor);
	text_free(&websocket.ready);
	return is_whole;
}

/* Whole frames stay whole. */
static void check_frames(const struct needles *needles, struct cursor bytes)
{
	AUTO_TEXT struct text out = { 0 }, again = { 0 };
	if (redact_frames(needles, bytes, &out))
		REQUIRE(redact_frames(needles, cursor_over(text_string(&out), out.size), &again));
}

/* A swap adds no line to a request, and an echo of it gives nothing away. */
static void check_swap(struct pool *pool, const struct needles *needles, const char *value)
{
	AUTO_TEXT struct text echo = { 0 };
	struct field field = { "authorization", value };
	swap_in_field(pool, &field, PLACEHOLDER, SECRET);
	REQUIRE(field.is_secret == (field.value != value));
	REQUIRE(!strpbrk(field.value, "\r\n") || strpbrk(value, "\r\n"));
	redact_whole(needles, cursor_over(field.value, strlen(field.value)), &echo);
	REQUIRE(!field.is_secret || strstr(text_string(&echo), "********"));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_POOL struct pool pool = { 0 };
	struct needles needles = { 0 };
	needles_add_secret(&pool, &needles, SECRET);
	check_stream(&needles, cursor_over(data, size), size % 7 + 1);
	check_frames(&needles, cursor_over(data, size));
	check_swap(&pool, &needles, pool_copy(&pool, (const char *)data, size));
	return 0;
}
