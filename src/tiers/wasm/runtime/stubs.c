/*
 * The engine's calls take their arguments in memory, all of which is the module's. So these
 * functions borrow its first bytes, and put them back before anything else can look.
 */
#include "tiers/wasm/runtime/stubs.h"

#include "tiers/wasm/runtime/code.h"

/* clang-format off */
enum {
	UNREACHABLE = 0x00, LOOP = 0x03, IF = 0x04, ELSE = 0x05, END = 0x0b, BR = 0x0c, BR_IF = 0x0d,
	RETURN = 0x0f, CALL = 0x10, DROP = 0x1a, SELECT = 0x1b, GET = 0x20, SET = 0x21, TEE = 0x22,
	LOAD32 = 0x28, LOAD64 = 0x29, STORE32 = 0x36, STORE64 = 0x37, PAGES = 0x3f, CONST32 = 0x41,
	CONST64 = 0x42, IS_ZERO32 = 0x45, BELOW32 = 0x49, EQUAL64 = 0x51, ADD32 = 0x6a, SUB32 = 0x6b,
	NARROW = 0xa7, WIDEN = 0xad,
	NO_LOCALS = 0x00, VOID = 0x40, I64 = 0x7e, I32 = 0x7f,
};
/* clang-format on */

enum {
	ENGINE_READ,
	ENGINE_WRITE
};

#define IOVEC_BYTES 8
#define REQUEST_WORDS (sizeof(struct wasm_request) / sizeof(uint64_t))
#define REPLY_WORDS (sizeof(struct wasm_reply) / sizeof(uint64_t))

#define EMIT(to, ...)                                                                              \
	text_add(to, (const char *)(const uint8_t[]){ __VA_ARGS__ },                               \
		 sizeof((const uint8_t[]){ __VA_ARGS__ }))

const char *const WASM_HELPER_SIGNATURES[WASM_HELPER_COUNT] = { ":", "IIIIIIIIIII:i", "iii:" };

static void put_call(struct text *to, uint32_t function)
{
	EMIT(to, CALL);
	wasm_put_number(to, function);
}

static void put_body(struct text *to, struct text *body)
{
	EMIT(body, END);
	wasm_put_sized(to, body->data, body->size);
	to->failed |= body->failed;
	text_free(body);
}

/* Hands the function's parameters to the exchange, and leaves the result. `call` is below 64,
 * so it is a constant of one byte. */
static void put_request(struct text *to, unsigned call, const char *signature,
			uint32_t first_helper)
{
	size_t count = strcspn(signature, ":");
	EMIT(to, CONST64, call, PAGES, 0, WIDEN);
	for (size_t i = 0; i < WASM_ARGUMENTS_MAX; i++)
		if (i >= count)
			EMIT(to, CONST64, 0);
		else if (signature[i] == 'I')
			EMIT(to, GET, i);
		else
			EMIT(to, GET, i, WIDEN);
	put_call(to, first_helper + WASM_HELPER_EXCHANGE);
	if (ends_with(signature, ":"))
		EMIT(to, DROP);
}

void wasm_put_stub(struct text *to, unsigned call, const char *signature, uint32_t first_helper)
{
	struct text body = { 0 };
	EMIT(&body, NO_LOCALS);
	put_request(&body, call, signature, first_helper);
	put_body(to, &body);
}

/* With both ends announced, any other end of the engine is a trap or a crash. */
static void put_start(struct text *to, uint32_t first_helper, uint32_t start)
{
	struct text body = { 0 };
	EMIT(&body, NO_LOCALS);
	put_request(&body, WASM_CALL_YIELD, ":", first_helper);
	put_call(&body, start);
	put_request(&body, WASM_CALL_EXIT, ":", first_helper);
	put_body(to, &body);
}

/* Swaps the first locals with the memory that follows the borrowed iovec. */
static void put_swap(struct text *to, size_t words)
{
	for (size_t i = 0; i < words; i++) {
		size_t at = IOVEC_BYTES + i * sizeof(uint64_t);
		EMIT(to, CONST32, 0, LOAD64, 0, at, CONST32, 0, GET, i, STORE64, 0, at, SET, i);
	}
}

/* Sends or receives the first locals. The size takes two bytes, since constants have a sign. */
static void put_move(struct text *to, enum wasm_reply_kind way, size_t words, uint32_t transfer)
{
	put_swap(to, words);
	EMIT(to, CONST32, way, CONST32, IOVEC_BYTES, CONST32, 0x80 | words * sizeof(uint64_t), 0);
	put_call(to, transfer);
	put_swap(to, words);
}

/* Its parameters are a request. The first three then hold each reply. */
static void put_exchange(struct text *to, uint32_t transfer)
{
	enum {
		KIND,
		ADDRESS,
		VALUE
	};
	struct text body = { 0 };
	EMIT(&body, NO_LOCALS);
	put_move(&body, WASM_REPLY_SEND, REQUEST_WORDS, transfer);

	EMIT(&body, LOOP, VOID);
	put_move(&body, WASM_REPLY_RECEIVE, REPLY_WORDS, transfer);
	EMIT(&body, GET, KIND, CONST64, WASM_REPLY_RETURN, EQUAL64, IF, VOID);
	EMIT(&body, GET, VALUE, NARROW, RETURN, END);
	EMIT(&body, GET, KIND, CONST64, WASM_REPLY_SUCCEED, EQUAL64, IF, VOID);
	EMIT(&body, GET, ADDRESS, NARROW, GET, VALUE, NARROW, STORE32, 0, 0);
	EMIT(&body, CONST32, 0, RETURN, END);
	EMIT(&body, GET, KIND, NARROW, GET, ADDRESS, NARROW, GET, VALUE, NARROW);
	put_call(&body, transfer);
	EMIT(&body, BR, 0, END, UNREACHABLE);
	put_body(to, &body);
}

/* Sends or receives all of some bytes. The iovec lies at 0, or after them if they lie there. */
static void put_transfer(struct text *to)
{
	enum {
		RECEIVES,
		ADDRESS,
		SIZE,
		IOVEC,
		MOVED,
		BORROWED
	};
	struct text body = { 0 };
	EMIT(&body, 2, 2, I32, 1, I64, LOOP, VOID);
	EMIT(&body, GET, ADDRESS, GET, SIZE, ADD32, CONST32, 0);
	EMIT(&body, GET, ADDRESS, CONST32, IOVEC_BYTES, BELOW32, SELECT, TEE, IOVEC);
	EMIT(&body, LOAD64, 0, 0, SET, BORROWED);
	EMIT(&body, GET, IOVEC, GET, ADDRESS, STORE32, 0, 0, GET, IOVEC, GET, SIZE, STORE32, 0, 4);

	EMIT(&body, GET, RECEIVES, IF, I32);
	EMIT(&body, CONST32, 0, GET, IOVEC, CONST32, 1, GET, IOVEC, CALL, ENGINE_READ, ELSE);
	EMIT(&body, CONST32, 1, GET, IOVEC, CONST32, 1, GET, IOVEC, CALL, ENGINE_WRITE, END);
	EMIT(&body, IF, VOID, UNREACHABLE, END);
	EMIT(&body, GET, IOVEC, LOAD32, 0, 0, TEE, MOVED, IS_ZERO32, IF, VOID, UNREACHABLE, END);

	EMIT(&body, GET, IOVEC, GET, BORROWED, STORE64, 0, 0);
	EMIT(&body, GET, ADDRESS, GET, MOVED, ADD32, SET, ADDRESS);
	EMIT(&body, GET, SIZE, GET, MOVED, SUB32, TEE, SIZE, BR_IF, 0, END);
	put_body(to, &body);
}

void wasm_put_helpers(struct text *to, uint32_t first_helper, uint32_t start)
{
	put_start(to, first_helper, start);
	put_exchange(to, first_helper + WASM_HELPER_TRANSFER);
	put_transfer(to);
}
