/* The wasmer process, and the memory of the module in it. */
#pragma once

#include <sys/types.h>

#include "base/error.h"
#include "tiers/wasm/runtime/stubs.h"

/* A module waits for nothing but us, so an engine that rests for so long has hung. */
#define WASM_ENGINE_IDLE_MAX_S 20
#define WASM_ENGINE_START_MAX_S 600

struct wasm_engine {
	pid_t pid;
	int socket_fd, errors_fd;
	uint64_t memory_bytes; /* as of the last request */
	bool has_begun;        /* the module's code has run */
	bool is_lost;          /* nothing more is sent or received */
	bool is_hung;
};

enum wasm_ending {
	WASM_REJECTED, /* the module is not valid */
	WASM_TRAPPED,
	WASM_FAILED,
};

int wasm_engine_start(struct wasm_engine *engine, const struct text *module, struct error *err);

/* Waits for the module's next call. False once the engine is lost. */
bool wasm_engine_next(struct wasm_engine *engine, struct wasm_request *request);

/* Ends that call, with WASM_REPLY_RETURN or WASM_REPLY_SUCCEED. */
void wasm_engine_reply(struct wasm_engine *engine, struct wasm_reply reply);

static inline bool wasm_engine_holds(const struct wasm_engine *engine, uint64_t address,
				     uint64_t size)
{
	return address <= engine->memory_bytes && size <= engine->memory_bytes - address;
}

/* These give -EFAULT for bytes outside the module's memory, or once the engine is lost. */
int wasm_engine_load(struct wasm_engine *engine, uint64_t address, void *bytes, size_t size);
int wasm_engine_store(struct wasm_engine *engine, uint64_t address, const void *bytes, size_t size);

/* Says why the engine was lost. */
enum wasm_ending wasm_engine_explain(struct wasm_engine *engine, struct error *err);

/* Kills and reaps it. Returns its wait status. */
int wasm_engine_stop(struct wasm_engine *engine);
