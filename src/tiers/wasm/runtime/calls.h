/* WASI preview 1, answered with the sandbox's own system calls. */
#pragma once

#include <limits.h>
#include <sys/stat.h>

#include "base/pool.h"
#include "tiers/wasm/runtime/engine.h"

#define WASM_DESCRIPTORS_MAX 4096
#define WASM_IOVECS_MAX 1024
#define WASM_SUBSCRIPTIONS_MAX 1024
#define WASM_STRAYS_MAX 256
#define WASM_BUFFER_BYTES MIB

/* Rights only say how a file is, or is to be, opened. The kernel enforces that. */
#define WASM_RIGHT_READ (1U << 1)
#define WASM_RIGHTS_SEEK (1U << 2 | 1U << 5)
#define WASM_RIGHT_WRITE (1U << 6)
#define WASM_RIGHTS_ALL ((1U << 30) - 1)

struct wasm_descriptor {
	int fd;           /* -1 if the number is free */
	const char *name; /* of a preopened folder; else NULL */
};

struct wasm_host {
	struct wasm_engine engine;
	char *const *argv, *const *envp;
	struct wasm_descriptor descriptors[WASM_DESCRIPTORS_MAX];
	struct pool pool;
	struct strings strays; /* files made beneath "/" by a path that may have been relative */
	bool has_exited;
	int exit_code;
	char buffer[WASM_BUFFER_BYTES];
};

/* Returns a negative errno. Else, if its row says so, a number for the last argument's address. */
typedef int64_t wasm_call_fn(struct wasm_host *host, const uint64_t *args);

struct wasm_call {
	const char *name;
	const char *signature;
	wasm_call_fn *answer;
	size_t result_bytes;
};

/* Ends with a row that has no name. */
extern const struct wasm_call WASM_CALLS[];

/* Answers calls until the module exits, or the engine is lost. */
void wasm_serve(struct wasm_host *host);

uint16_t wasm_errno(int code);

static inline int64_t wasm_checked(int64_t result)
{
	return result < 0 ? -errno : result;
}

/* files.c */
int wasm_fd(const struct wasm_host *host, uint64_t number); /* -1, which gives EBADF, if none */
int wasm_add_fd(struct wasm_host *host, int fd, const char *name); /* takes it; gives its number */
int wasm_open_flags(uint64_t flags);
int wasm_store_stat(struct wasm_host *host, uint64_t address, const struct stat *st);
int wasm_read_times(const uint64_t *args, struct timespec times[2]);
wasm_call_fn wasm_fd_advise, wasm_fd_allocate, wasm_fd_close, wasm_fd_sync, wasm_fd_fdstat_get,
	wasm_fd_fdstat_set_flags, wasm_fd_filestat_get, wasm_fd_filestat_set_size,
	wasm_fd_filestat_set_times, wasm_fd_pread, wasm_fd_pwrite, wasm_fd_read, wasm_fd_write,
	wasm_fd_prestat_get, wasm_fd_prestat_dir_name, wasm_fd_readdir, wasm_fd_renumber,
	wasm_fd_seek, wasm_fd_tell;

/* paths.c */
wasm_call_fn wasm_path_create_directory, wasm_path_filestat_get, wasm_path_filestat_set_times,
	wasm_path_link, wasm_path_open, wasm_path_readlink, wasm_path_remove_directory,
	wasm_path_rename, wasm_path_symlink, wasm_path_unlink_file;
