/*
 * The functions that are added to a module, and what they say over the engine's standard streams.
 * A stub sends a request, and obeys orders until one tells it to return.
 */
#pragma once

#include "base/text.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "records are shared with WebAssembly");

#define WASM_ARGUMENTS_MAX 9
#define WASM_PAGE_BYTES (64 * KIB)

/* A stub needs 8 bytes beside those that it moves, and a memory may have just one page. */
#define WASM_ORDER_BYTES_MAX (WASM_PAGE_BYTES - 16)

/* Beyond the numbers of WASI's calls. */
#define WASM_CALL_BEGIN 62
#define WASM_CALL_END 63

struct wasm_request {
	uint32_t call;
	uint32_t memory_pages;
	uint64_t arguments[WASM_ARGUMENTS_MAX];
};

enum wasm_order_kind {
	WASM_ORDER_SEND,    /* `value` bytes, from `address` */
	WASM_ORDER_RECEIVE, /* `value` bytes, which follow, to `address` */
	WASM_ORDER_RETURN,  /* `value` */
	WASM_ORDER_SUCCEED, /* store the 32 bits of `value` at `address`, and return 0 */
};

struct wasm_order {
	uint64_t kind, address, value;
};

/* These follow the module's own functions, in this order. */
enum wasm_added {
	WASM_ADDED_START,
	WASM_ADDED_EXCHANGE,
	WASM_ADDED_TRANSFER,
	WASM_ADDED_COUNT,
};

/* A signature has an "i" or an "I" for each parameter of 32 or 64 bits, a colon, and the results.
 */
extern const char *const WASM_ADDED_SIGNATURES[WASM_ADDED_COUNT];

/* `first_added` is the number of the first added function, and `start` of the module's own. */
void wasm_put_stub(struct text *to, unsigned call, const char *signature, uint32_t first_added);
void wasm_put_added(struct text *to, uint32_t first_added, uint32_t start);
