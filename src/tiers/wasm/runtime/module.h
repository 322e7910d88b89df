/* Turns a WASI module into one that sends its calls to us. */
#pragma once

#include "base/error.h"
#include "base/text.h"

#define WASM_MAGIC "\0asm\1\0\0\0"
#define WASM_MAGIC_BYTES (sizeof(WASM_MAGIC) - 1)
#define WASM_MODULE_BYTES_MAX (256 * MIB)
#define WASM_IMPORTS_MAX 256

/* Refuses whatever is not a command for WASI preview 1. */
int wasm_module_rewrite(const void *bytes, size_t size, struct text *to, struct error *err);
