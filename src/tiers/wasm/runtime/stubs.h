/*
 * The functions that are added to a module, and what they say over the engine's standard streams.
 * A stub sends a request, and acts on our replies until one tells it to return.
 */
#pragma once

#include "base/text.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "records are shared with WebAssembly");

#define WASM_ARGUMENTS_MAX 9
#define WASM_PAGE_BYTES (64 * KIB)

/* A stub needs 8 bytes beside those that it moves, and a memory may have just one page. */
#define WASM_COPY_BYTES_MAX (WASM_PAGE_BYTES - 16)

/* The two calls that announce the start and the end of the module's own start function. */
#define WASM_CALL_YIELD 0
#define WASM_CALL_EXIT 1

struct wasm_request {
	uint64_t call, memory_pages;
	uint64_t args[WASM_ARGUMENTS_MAX];
};

enum wasm_reply_kind {
	WASM_REPLY_SEND,    /* send us `value` bytes, from `address` */
	WASM_REPLY_RECEIVE, /* receive `value` bytes, which follow, to `address` */
	WASM_REPLY_RETURN,  /* return `value` */
	WASM_REPLY_SUCCEED, /* store the 32 bits of `value` at `address`, and return 0 */
};

struct wasm_reply {
	uint64_t kind, address, value;
};

/* These follow the module's own functions, in this order. */
enum wasm_helper {
	WASM_HELPER_START,
	WASM_HELPER_EXCHANGE,
	WASM_HELPER_TRANSFER,
	WASM_HELPER_COUNT,
};

/* Signatures are spelled as in wasi.h. */
extern const char *const WASM_HELPER_SIGNATURES[WASM_HELPER_COUNT];

/* `first_helper` is the index of the first helper, and `start` of the module's own _start. */
void wasm_put_stub(struct text *to, unsigned call, const char *signature, uint32_t first_helper);
void wasm_put_helpers(struct text *to, uint32_t first_helper, uint32_t start);
