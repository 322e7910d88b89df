/*
 * The engine gets a sealed copy of the module, a socket for its streams, and nothing else: no
 * argument or variable of the command's, no folder, no cache and no terminal. All that it sends is
 * hostile.
 */
#include "tiers/wasm/runtime/engine.h"

#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "tiers/wasm/plan.h"

#define MODULE_PATH "/proc/self/fd/3"
#define PAGES_MAX 65536
#define TICK_MS 1000
#define IDLE_NS_PER_TICK 500000
#define ERRORS_BYTES_MAX 4096
#define REASON_BYTES_MAX 300

static int seal_module(const struct text *module)
{
	AUTO_CLOSE int fd = memfd_create(WASM_MEMFD_NAME, MFD_CLOEXEC | MFD_ALLOW_SEALING);
	int status = fd < 0 ? -errno : write_all(fd, module->data, module->size);
	if (status == 0 && fcntl(fd, F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_GROW | F_SEAL_SHRINK) < 0)
		status = -errno;
	return status < 0 ? status : take_fd(&fd);
}

/* In a process group of its own, it is spared the signals that are meant for the command. */
static int spawn(struct wasm_engine *engine, int socket_fd, int module_fd)
{
	const char *program = WASM_ENGINE_PATH;
	const char *argv[] = { program,    "run",       "--quiet", "--disable-cache",
			       "--no-tty", MODULE_PATH, NULL };
	const char *envp[] = { "WASMER_DIR=" WASM_FOLDER, "NO_COLOR=1", NULL };
	const int fds[] = { socket_fd, socket_fd, engine->errors_fd, module_fd };
	posix_spawn_file_actions_t actions;
	posix_spawnattr_t attributes;
	posix_spawn_file_actions_init(&actions);
	posix_spawnattr_init(&attributes);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
	int error = posix_spawn_file_actions_addchdir_np(&actions, "/");
	for (int fd = 0; error == 0 && fd < (int)COUNT_OF(fds); fd++)
		error = posix_spawn_file_actions_adddup2(&actions, fds[fd], fd);
	if (error == 0)
		error = posix_spawn(&engine->pid, program, &actions, &attributes,
				    (char *const *)argv, (char *const *)envp);
	posix_spawn_file_actions_destroy(&actions);
	posix_spawnattr_destroy(&attributes);
	return -error;
}

int wasm_engine_start(struct wasm_engine *engine, const struct text *module, struct error *err)
{
	int pair[2];
	*engine = (struct wasm_engine){ .errors_fd = memfd_create("errors", MFD_CLOEXEC) };

	/* With no mode, the module can't open it anew through /proc. */
	if (engine->errors_fd < 0 || fchmod(engine->errors_fd, 0) < 0 ||
	    socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
		return fail(err, -errno, "start wasmer");
	engine->socket_fd = pair[0];
	AUTO_CLOSE int socket_fd = pair[1];
	AUTO_CLOSE int module_fd = seal_module(module);
	int status = module_fd < 0 ? module_fd : spawn(engine, socket_fd, module_fd);
	return status < 0 ? fail(err, status, "start wasmer") : 0;
}

static uint64_t used_ns(const struct wasm_engine *engine)
{
	clockid_t clock;
	struct timespec used = { 0 };
	if (clock_getcpuclockid(engine->pid, &clock) == 0)
		clock_gettime(clock, &used);
	return (uint64_t)clock_ns(used);
}

/* Time is counted in ticks, so that a long pause of the whole sandbox counts as one. */
static void await(struct wasm_engine *engine, short events)
{
	uint64_t before = 0;
	struct pollfd socket = { engine->socket_fd, events };
	for (unsigned ticks = 1, idle = 0; poll(&socket, 1, TICK_MS) == 0; ticks++) {
		uint64_t used = used_ns(engine);
		idle = excess(used, before) < IDLE_NS_PER_TICK ? idle + 1 : 0;
		before = used;
		if (idle >= WASM_ENGINE_IDLE_MAX_S ||
		    (!engine->has_begun && ticks >= WASM_ENGINE_START_MAX_S)) {
			engine->is_hung = engine->is_lost = true;
			return;
		}
	}
}

static void socket_io(struct wasm_engine *engine, short direction, char *bytes, size_t size)
{
	while (size > 0 && !engine->is_lost) {
		ssize_t moved =
			direction == POLLIN
				? recv(engine->socket_fd, bytes, size, MSG_DONTWAIT)
				: send(engine->socket_fd, bytes, size, MSG_DONTWAIT | MSG_NOSIGNAL);
		if (moved > 0) {
			bytes += moved;
			size -= (size_t)moved;
		} else if (moved < 0 && errno == EAGAIN) {
			await(engine, direction);
		} else {
			engine->is_lost = true;
		}
	}
}

bool wasm_engine_next(struct wasm_engine *engine, struct wasm_request *request)
{
	socket_io(engine, POLLIN, (char *)request, sizeof(*request));
	if (engine->is_lost)
		return false;
	engine->has_begun = true;
	engine->memory_bytes = min_u64(request->memory_pages, PAGES_MAX) * WASM_PAGE_BYTES;
	return true;
}

void wasm_engine_reply(struct wasm_engine *engine, struct wasm_reply reply)
{
	socket_io(engine, POLLOUT, (char *)&reply, sizeof(reply));
}

static int transfer(struct wasm_engine *engine, enum wasm_reply_kind kind, uint64_t address,
		    char *bytes, size_t size)
{
	if (!wasm_engine_holds(engine, address, size))
		return -EFAULT;
	for (size_t done = 0, part; done < size; done += part) {
		part = min_u64(size - done, WASM_COPY_BYTES_MAX);
		wasm_engine_reply(engine, (struct wasm_reply){ kind, address + done, part });
		socket_io(engine, kind == WASM_REPLY_SEND ? POLLIN : POLLOUT, bytes + done, part);
	}
	return engine->is_lost ? -EFAULT : 0;
}

int wasm_engine_load(struct wasm_engine *engine, uint64_t address, void *bytes, size_t size)
{
	return transfer(engine, WASM_REPLY_SEND, address, bytes, size);
}

int wasm_engine_store(struct wasm_engine *engine, uint64_t address, const void *bytes, size_t size)
{
	return transfer(engine, WASM_REPLY_RECEIVE, address, (char *)bytes, size);
}

int wasm_engine_stop(struct wasm_engine *engine)
{
	int status = 0;
	if (engine->pid > 0 && kill(engine->pid, SIGKILL) == 0)
		waitpid(engine->pid, &status, 0);
	engine->pid = 0;
	return status;
}

/* Takes what follows `label`, up to one of `ends`, for the reason; if the label is there. */
static bool take_reason(const char *errors, const char *label, const char *ends, struct error *err)
{
	const char *reason = after_prefix(strstr(errors, label) ?: "", label);
	if (reason)
		refuse(err, "%.*s", (int)min_u64(strcspn(reason, ends), REASON_BYTES_MAX), reason);
	return reason != NULL;
}

enum wasm_ending wasm_engine_explain(struct wasm_engine *engine, struct error *err)
{
	int status = wasm_engine_stop(engine);
	if (engine->is_hung) {
		refuse(err, "wasmer hung, and was ended");
		return WASM_FAILED;
	}
	char errors[ERRORS_BYTES_MAX] = { 0 };
	ssize_t size = pread(engine->errors_fd, errors, sizeof(errors) - 1, 0);
	if (WIFEXITED(status) && take_reason(errors, "RuntimeError: ", "\n", err)) {
		error_prefix(err, "the module trapped");
		return WASM_TRAPPED;
	}
	if (!engine->has_begun && take_reason(errors, "Validate(\"", "\"", err)) {
		error_prefix(err, "it is not valid");
		return WASM_REJECTED;
	}

	for (char *at = errors; (at = strchr(at, '\n'));)
		*at = at[1] ? ' ' : '\0';
	refuse(err, "wasmer %s %d%s%.*s",
	       WIFEXITED(status) ? "failed with status" : "was killed by signal",
	       WIFEXITED(status) ? WEXITSTATUS(status) : WTERMSIG(status), size > 0 ? ": " : "",
	       REASON_BYTES_MAX, errors);
	return WASM_FAILED;
}
