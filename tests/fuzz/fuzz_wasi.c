/*
 * Plays a module. An input is the start of its memory, and then its calls: a byte for the call's
 * number, and four for each argument.
 */
#include <poll.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/fd.h"
#include "fuzz.h"
#include "tiers/wasm/runtime/calls.h"

#define GIVEN_MEMORY_BYTES 128
#define FILE_BYTES 4096

static uint8_t memory[WASM_PAGE_BYTES];
static const uint8_t *next, *end;
static bool awaits_order;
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

static size_t call_count(void)
{
	size_t count = 0;
	while (WASM_CALLS[count].name)
		count++;
	return count;
}

bool wasm_engine_next(struct wasm_engine *engine, struct wasm_request *request)
{
	(void)engine;
	REQUIRE(!awaits_order);
	if (next == end)
		return false;
	*request = (struct wasm_request){ .call = *next++ };
	if (request->call < call_count()) {
		const struct wasm_call *call = &WASM_CALLS[request->call];
		for (size_t i = 0; call->signature[i] != ':' && end - next >= 4; i++, next += 4) {
			int32_t number;
			memcpy(&number, next, sizeof(number));
			request->arguments[i] = (uint64_t)number;
		}
		if (!is_harmless(call->name))
			request->call = WASM_CALL_BEGIN;
	}
	return awaits_order = true;
}

void wasm_engine_order(struct wasm_engine *engine, struct wasm_order order)
{
	REQUIRE(order.kind == WASM_ORDER_SUCCEED
			? wasm_engine_holds(engine, order.address, sizeof(uint32_t))
			: order.kind == WASM_ORDER_RETURN && order.value <= wasm_errno(-EXDEV));
	awaits_order = false;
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
static void give_descriptors(struct wasm_host *host)
{
	if (ends_with(folder, "XXXXXX"))
		REQUIRE(mkdtemp(folder) && atexit(remove_folder) == 0);
	for (size_t i = 0; i < WASM_DESCRIPTORS_MAX; i++)
		host->descriptors[i] = (struct wasm_descriptor){ -1 };
	int fd = memfd_create("file", MFD_ALLOW_SEALING);
	REQUIRE(ftruncate(fd, FILE_BYTES) == 0 && fcntl(fd, F_ADD_SEALS, F_SEAL_GROW) == 0);
	REQUIRE(wasm_add_fd(host, fd, NULL) == 0);
	REQUIRE(wasm_add_fd(host, open_trusted(AT_FDCWD, folder, O_RDONLY | O_DIRECTORY), "/") ==
		1);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static char *const WORDS[] = { "module.wasm", "", "NAME=value", NULL };
	static struct wasm_host host = { .engine.memory_bytes = sizeof(memory),
					 .argv = WORDS,
					 .envp = WORDS };
	if (size < GIVEN_MEMORY_BYTES)
		return 0;
	memset(memory, 0, sizeof(memory));
	memcpy(memory, data, GIVEN_MEMORY_BYTES);
	next = data + GIVEN_MEMORY_BYTES;
	end = data + size;
	awaits_order = host.has_exited = false;
	give_descriptors(&host);

	wasm_serve(&host);
	REQUIRE(host.has_exited || next == end);
	close_fd(&host.descriptors[0].fd);
	close_fd(&host.descriptors[1].fd);
	return 0;
}
