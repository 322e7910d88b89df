/*
 * Plays a module. An input is the start of its memory, and then its calls: a byte for the call's
 * number, and four for each argument.
 */
#include <poll.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/fd.h"
#include "fuzz.h"
#include "tiers/wasm/runtime/wasi.h"

#define GIVEN_MEMORY_BYTES 128
#define FILE_BYTES 4096

static uint8_t memory[WASM_PAGE_BYTES];
static const uint8_t *next, *end;
static bool awaits_reply;
static char folder[] = "/tmp/hutch-fuzz.XXXXXX";

/* No input may wait. */
/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names */
int __wrap_ppoll(struct pollfd *watched, nfds_t count);
int __wrap_ppoll(struct pollfd *watched, nfds_t count)
{
	return poll(watched, count, 0);
}
int __wrap___ppoll_chk(struct pollfd *watched, nfds_t count) __attribute__((alias("__wrap_ppoll")));
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

/* No sandbox bounds a path here. All of them take their paths as these two do. */
static bool is_harmless(const char *name)
{
	return !after_prefix(name, "path_") || same(name, "path_filestat_get") ||
	       same(name, "path_readlink");
}

bool wasm_engine_next(struct wasm_engine *engine, struct wasm_request *request)
{
	(void)engine;
	REQUIRE(!awaits_reply);
	if (next == end)
		return false;
	*request = (struct wasm_request){ .call = *next++ };
	const struct wasi_function *call = wasi_function(request->call);
	if (call) {
		REQUIRE(request->call < 64); /* a stub has one byte for it */
		for (size_t i = 0; call->signature[i] != ':' && end - next >= 4; i++, next += 4) {
			int32_t number;
			memcpy(&number, next, sizeof(number));
			request->args[i] = (uint64_t)number;
		}
		if (!is_harmless(call->name))
			request->call = WASM_CALL_YIELD;
	}
	return awaits_reply = true;
}

void wasm_engine_reply(struct wasm_engine *engine, struct wasm_reply reply)
{
	REQUIRE(reply.kind == WASM_REPLY_SUCCEED
			? wasm_engine_holds(engine, reply.address, sizeof(uint32_t))
			: reply.kind == WASM_REPLY_RETURN && reply.value <= wasi_errno(-EXDEV));
	awaits_reply = false;
}

int wasm_engine_load(struct wasm_engine *engine, uint64_t address, void *bytes, size_t size)
{
	if (!wasm_engine_holds(engine, address, size))
		return -EFAULT;
	memcpy(bytes, memory + address, size);
	return 0;
}

int wasm_engine_store(struct wasm_engine *engine, uint64_t address, const void *bytes, size_t size)
{
	if (!wasm_engine_holds(engine, address, size))
		return -EFAULT;
	if (size > 0)
		memcpy(memory + address, bytes, size);
	return 0;
}

static void remove_folder(void)
{
	rmdir(folder);
}

/* A file that can't grow, and an empty folder. */
static void give_descriptors(struct wasi *wasi)
{
	if (ends_with(folder, "XXXXXX"))
		REQUIRE(mkdtemp(folder) && atexit(remove_folder) == 0);
	for (size_t i = 0; i < WASI_DESCRIPTORS_MAX; i++)
		wasi->descriptors[i] = (struct wasi_descriptor){ -1 };
	int fd = memfd_create("file", MFD_ALLOW_SEALING);
	REQUIRE(ftruncate(fd, FILE_BYTES) == 0 && fcntl(fd, F_ADD_SEALS, F_SEAL_GROW) == 0);
	REQUIRE(wasi_add_fd(wasi, fd, NULL) == 0);
	REQUIRE(wasi_add_fd(wasi, open_trusted(AT_FDCWD, folder, O_RDONLY | O_DIRECTORY), "/") ==
		1);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static char *const WORDS[] = { "module.wasm", "", "NAME=value", NULL };
	static struct wasi wasi = { .engine.memory_bytes = sizeof(memory),
				    .argv = WORDS,
				    .envp = WORDS };
	if (size < GIVEN_MEMORY_BYTES)
		return 0;
	memset(memory, 0, sizeof(memory));
	memcpy(memory, data, GIVEN_MEMORY_BYTES);
	next = data + GIVEN_MEMORY_BYTES;
	end = data + size;
	awaits_reply = wasi.has_exited = false;
	give_descriptors(&wasi);

	wasi_serve(&wasi);
	REQUIRE(wasi.has_exited || next == end);
	close_fd(&wasi.descriptors[0].fd);
	close_fd(&wasi.descriptors[1].fd);
	return 0;
}
