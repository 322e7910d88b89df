/* Copies WebAssembly code, with each function index raised to make room for new imports. */
#pragma once

#include "base/cursor.h"
#include "base/text.h"

#define WASM_ENGINE_IMPORTS 2

/* Once it has failed, nothing is left to read and every number is 0. */
struct wasm_copy {
	struct cursor from;
	struct text *to;
	bool failed;
};

void wasm_put_byte(struct text *to, unsigned byte);
void wasm_put_number(struct text *to, uint64_t number);

/* Adds the size, and then the bytes. */
void wasm_put_sized(struct text *to, const void *bytes, size_t size);

/* These read without copying. */
uint32_t wasm_take_number(struct wasm_copy *copy);
struct cursor wasm_take_sized(struct wasm_copy *copy);

void wasm_copy_fail(struct wasm_copy *copy);
void wasm_copy_bytes(struct wasm_copy *copy, size_t size);
uint32_t wasm_copy_number(struct wasm_copy *copy);
void wasm_copy_type(struct wasm_copy *copy);
void wasm_copy_function_index(struct wasm_copy *copy);

/* A constant expression, with its "end". */
void wasm_copy_expression(struct wasm_copy *copy);

/* A function's size, locals and instructions. */
void wasm_copy_body(struct wasm_copy *copy);
