/*
 * WASI preview 1, answered with the sandbox's own system calls. wasi.c checks each call's arguments
 * against its signature, and passes them to a handler in one of the three *_calls.c files.
 */
#pragma once

#include <limits.h>
#include <sys/stat.h>

#include "base/pool.h"
#include "tiers/wasm/runtime/engine.h"

#define WASI_DESCRIPTORS_MAX 4096
#define WASI_BUFFER_BYTES MIB
#define WASI_NS_PER_S 1000000000

/* Rights only say how a file is, or is to be, opened. The kernel enforces that. */
#define WASI_RIGHT_READ (1U << 1)
#define WASI_RIGHTS_SEEK (1U << 2 | 1U << 5)
#define WASI_RIGHT_WRITE (1U << 6)
#define WASI_RIGHTS_ALL ((1U << 30) - 1)

struct wasi_descriptor {
	int fd;              /* -1 if the number is free */
	const char *preopen; /* the name of a preopened folder; else NULL */
};

struct wasi {
	struct wasm_engine engine;
	char *const *argv, *const *envp;
	struct wasi_descriptor descriptors[WASI_DESCRIPTORS_MAX];
	struct pool pool;
	struct strings
		made_in_root; /* files made beneath "/" by a path that may have been relative */
	bool has_exited;
	int exit_code;
	char buffer[WASI_BUFFER_BYTES];
};

struct wasi_path {
	int fd; /* the folder that it starts from */
	char name[PATH_MAX + 1];
};

/* One call, with its arguments checked. */
struct wasi_call {
	struct wasi *wasi;
	struct wasm_engine *engine;
	uint64_t args[WASM_ARGUMENTS_MAX];
	struct wasi_descriptor *file; /* the last descriptor among them */
	struct wasi_path paths[2];
};

/*
 * A signature has a letter for each parameter, a colon, and a letter for the result. Parameters
 * have 32 bits, except for "I".
 *
 *   i, I  a number, or an address that the handler checks
 *   f     an open descriptor
 *   s     the address of a string
 *   p, n  the address of a path from the last descriptor; "n" if the call makes that file
 *   l     the length of the string or path before it
 *   r, R  the address for the 32 or 64 bits that the handler returns
 */
struct wasi_function {
	const char *name, *signature;
	int64_t (*handler)(struct wasi_call *call); /* fails with a negative errno */
};

/* Each ends with a row that has no name. */
extern const struct wasi_function WASI_PROCESS_CALLS[], WASI_FD_CALLS[], WASI_PATH_CALLS[];

/* The rows of those tables, counted in that order. NULL past the last. */
const struct wasi_function *wasi_function(size_t number);

/* Answers calls until the module exits, or the engine is lost. */
void wasi_serve(struct wasi *wasi);

uint16_t wasi_errno(int code);

static inline int64_t wasi_checked(int64_t result)
{
	return result < 0 ? -errno : result;
}

static inline struct timespec wasi_timespec(uint64_t ns)
{
	return (struct timespec){ (time_t)(ns / WASI_NS_PER_S), (long)(ns % WASI_NS_PER_S) };
}

/* fd_calls.c */
struct wasi_descriptor *wasi_descriptor(struct wasi *wasi, uint64_t number); /* NULL unless open */
int wasi_add_fd(struct wasi *wasi, int fd, const char *preopen); /* takes it; gives its number */
int wasi_open_flags(uint64_t fdflags);
int wasi_store_stat(struct wasm_engine *engine, uint64_t address, const struct stat *st);
int wasi_read_times(const uint64_t args[3], struct timespec times[2]);

/* path_calls.c */
void wasi_resolve(struct wasi_call *call, struct wasi_path *path, bool makes);
