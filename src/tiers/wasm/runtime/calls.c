/* The table of calls, and those that concern no file. Every argument is hostile. */
#include "tiers/wasm/runtime/calls.h"

#include <poll.h>
#include <sys/random.h>
#include <time.h>

#define NS_PER_S 1000000000
#define EVENT_CLOCK 0
#define EVENT_READ 1
#define EVENT_WRITE 2
#define CLOCK_IS_ABSOLUTE 1
#define EVENT_HUNG_UP 1

struct subscription {
	uint64_t token;
	uint8_t kind, padding[7];
	uint32_t source, unused; /* a clock or a descriptor */
	uint64_t timeout_ns, precision_ns;
	uint16_t flags;
};

struct event {
	uint64_t token;
	uint16_t error;
	uint8_t kind, padding[5];
	uint64_t bytes, flags;
};

/* In the order of WASI's numbers. */
static const int ERRNOS[] = {
	0,
	E2BIG,
	EACCES,
	EADDRINUSE,
	EADDRNOTAVAIL,
	EAFNOSUPPORT,
	EAGAIN,
	EALREADY,
	EBADF,
	EBADMSG,
	EBUSY,
	ECANCELED,
	ECHILD,
	ECONNABORTED,
	ECONNREFUSED,
	ECONNRESET,
	EDEADLK,
	EDESTADDRREQ,
	EDOM,
	EDQUOT,
	EEXIST,
	EFAULT,
	EFBIG,
	EHOSTUNREACH,
	EIDRM,
	EILSEQ,
	EINPROGRESS,
	EINTR,
	EINVAL,
	EIO,
	EISCONN,
	EISDIR,
	ELOOP,
	EMFILE,
	EMLINK,
	EMSGSIZE,
	EMULTIHOP,
	ENAMETOOLONG,
	ENETDOWN,
	ENETRESET,
	ENETUNREACH,
	ENFILE,
	ENOBUFS,
	ENODEV,
	ENOENT,
	ENOEXEC,
	ENOLCK,
	ENOLINK,
	ENOMEM,
	ENOMSG,
	ENOPROTOOPT,
	ENOSPC,
	ENOSYS,
	ENOTCONN,
	ENOTDIR,
	ENOTEMPTY,
	ENOTRECOVERABLE,
	ENOTSOCK,
	ENOTSUP,
	ENOTTY,
	ENXIO,
	EOVERFLOW,
	EOWNERDEAD,
	EPERM,
	EPIPE,
	EPROTO,
	EPROTONOSUPPORT,
	EPROTOTYPE,
	ERANGE,
	EROFS,
	ESPIPE,
	ESRCH,
	ESTALE,
	ETIMEDOUT,
	ETXTBSY,
	EXDEV,
};

uint16_t wasm_errno(int code)
{
	for (size_t i = 0; i < COUNT_OF(ERRNOS); i++)
		if (ERRNOS[i] == -code)
			return (uint16_t)i;
	return wasm_errno(-EIO);
}

static int64_t measure_list(struct wasm_host *host, char *const *list, uint64_t count_address)
{
	uint32_t count = 0;
	int64_t bytes = 0;
	for (; list[count]; count++)
		bytes += (int64_t)strlen(list[count]) + 1;
	return wasm_engine_store(&host->engine, count_address, &count, sizeof(count)) ?: bytes;
}

static int64_t store_list(struct wasm_host *host, char *const *list, const uint64_t *args)
{
	AUTO_TEXT struct text pointers = { 0 };
	AUTO_TEXT struct text strings = { 0 };
	for (; *list; list++) {
		uint32_t pointer = (uint32_t)(args[1] + strings.size);
		text_add(&pointers, (const char *)&pointer, sizeof(pointer));
		text_add(&strings, *list, strlen(*list) + 1);
	}
	if (pointers.failed || strings.failed)
		return -ENOMEM;
	return wasm_engine_store(&host->engine, args[0], pointers.data, pointers.size)
		       ?: wasm_engine_store(&host->engine, args[1], strings.data, strings.size);
}

static int64_t args_sizes_get(struct wasm_host *host, const uint64_t *args)
{
	return measure_list(host, host->argv, args[0]);
}

static int64_t args_get(struct wasm_host *host, const uint64_t *args)
{
	return store_list(host, host->argv, args);
}

static int64_t environ_sizes_get(struct wasm_host *host, const uint64_t *args)
{
	return measure_list(host, host->envp, args[0]);
}

static int64_t environ_get(struct wasm_host *host, const uint64_t *args)
{
	return store_list(host, host->envp, args);
}

/* WASI's first two clocks are Linux's. The other two count the engine's processor time. */
static int64_t read_clock(const struct wasm_host *host, uint64_t id,
			  int (*ask)(clockid_t, struct timespec *))
{
	clockid_t clock = (clockid_t)id;
	struct timespec time;
	if (id > CLOCK_THREAD_CPUTIME_ID ||
	    (id > CLOCK_MONOTONIC && clock_getcpuclockid(host->engine.pid, &clock) != 0))
		return -EINVAL;
	return ask(clock, &time) < 0 ? -errno : time.tv_sec * NS_PER_S + time.tv_nsec;
}

static int64_t clock_res_get(struct wasm_host *host, const uint64_t *args)
{
	return read_clock(host, args[0], clock_getres);
}

static int64_t clock_time_get(struct wasm_host *host, const uint64_t *args)
{
	return read_clock(host, args[0], clock_gettime);
}

static int64_t random_get(struct wasm_host *host, const uint64_t *args)
{
	int64_t status = 0;
	for (uint64_t done = 0; status == 0 && done < args[1];) {
		ssize_t size =
			getrandom(host->buffer, min_u64(args[1] - done, WASM_BUFFER_BYTES), 0);
		status = size < 0 ? -errno
				  : wasm_engine_store(&host->engine, args[0] + done, host->buffer,
						      (size_t)size);
		done += (uint64_t)size;
	}
	return status;
}

/* Returns the longest that this subscription lets us wait. One that is in error allows no wait. */
static uint64_t subscribe(const struct wasm_host *host, const struct subscription *one,
			  struct pollfd *watched, struct event *event)
{
	*event = (struct event){ .token = one->token, .kind = one->kind };
	*watched = (struct pollfd){ -1, one->kind == EVENT_READ ? POLLIN : POLLOUT };
	if (one->kind == EVENT_READ || one->kind == EVENT_WRITE) {
		watched->fd = wasm_fd(host, one->source);
		event->error = watched->fd < 0 ? wasm_errno(-EBADF) : 0;
		return watched->fd < 0 ? 0 : UINT64_MAX;
	}
	if (one->kind != EVENT_CLOCK || one->source > CLOCK_MONOTONIC) {
		event->error = wasm_errno(-EINVAL);
		return 0;
	}
	bool is_absolute = one->flags & CLOCK_IS_ABSOLUTE;
	return excess(one->timeout_ns,
		      is_absolute ? (uint64_t)read_clock(host, one->source, clock_gettime) : 0);
}

static int64_t poll_oneoff(struct wasm_host *host, const uint64_t *args)
{
	struct subscription subscriptions[WASM_SUBSCRIPTIONS_MAX];
	struct pollfd watched[WASM_SUBSCRIPTIONS_MAX];
	struct event events[WASM_SUBSCRIPTIONS_MAX];
	uint64_t waits_ns[WASM_SUBSCRIPTIONS_MAX], least_ns = UINT64_MAX, count = args[2];
	if (count == 0 || count > WASM_SUBSCRIPTIONS_MAX)
		return -EINVAL;
	if (wasm_engine_load(&host->engine, args[0], subscriptions, count * sizeof(*subscriptions)))
		return -EFAULT;
	for (size_t i = 0; i < count; i++) {
		waits_ns[i] = subscribe(host, &subscriptions[i], &watched[i], &events[i]);
		least_ns = min_u64(least_ns, waits_ns[i]);
	}

	struct timespec wait = { (time_t)(least_ns / NS_PER_S), (long)(least_ns % NS_PER_S) };
	int ready = ppoll(watched, count, &wait, NULL);
	if (ready < 0)
		return -errno;
	size_t kept = 0;
	for (size_t i = 0; i < count; i++) {
		events[i].bytes = (watched[i].revents & (POLLIN | POLLOUT)) != 0;
		events[i].flags = watched[i].revents & POLLHUP ? EVENT_HUNG_UP : 0;
		if (watched[i].revents || waits_ns[i] <= (ready > 0 ? 0 : least_ns))
			events[kept++] = events[i];
	}
	return wasm_engine_store(&host->engine, args[1], events, kept * sizeof(*events))
		       ?: (int64_t)kept;
}

static int64_t proc_exit(struct wasm_host *host, const uint64_t *args)
{
	host->has_exited = true;
	host->exit_code = (uint8_t)args[0];
	return 0;
}

/* There is no other thread to yield to. */
static int64_t do_nothing(struct wasm_host *host, const uint64_t *args)
{
	(void)host, (void)args;
	return 0;
}

const struct wasm_call WASM_CALLS[] = {
	{ "args_get", "ii:i", args_get },
	{ "args_sizes_get", "ii:i", args_sizes_get, 4 },
	{ "clock_res_get", "ii:i", clock_res_get, 8 },
	{ "clock_time_get", "iIi:i", clock_time_get, 8 },
	{ "environ_get", "ii:i", environ_get },
	{ "environ_sizes_get", "ii:i", environ_sizes_get, 4 },
	{ "fd_advise", "iIIi:i", wasm_fd_advise },
	{ "fd_allocate", "iII:i", wasm_fd_allocate },
	{ "fd_close", "i:i", wasm_fd_close },
	{ "fd_datasync", "i:i", wasm_fd_sync },
	{ "fd_fdstat_get", "ii:i", wasm_fd_fdstat_get },
	{ "fd_fdstat_set_flags", "ii:i", wasm_fd_fdstat_set_flags },
	{ "fd_filestat_get", "ii:i", wasm_fd_filestat_get },
	{ "fd_filestat_set_size", "iI:i", wasm_fd_filestat_set_size },
	{ "fd_filestat_set_times", "iIIi:i", wasm_fd_filestat_set_times },
	{ "fd_pread", "iiiIi:i", wasm_fd_pread, 4 },
	{ "fd_prestat_dir_name", "iii:i", wasm_fd_prestat_dir_name },
	{ "fd_prestat_get", "ii:i", wasm_fd_prestat_get, 8 },
	{ "fd_pwrite", "iiiIi:i", wasm_fd_pwrite, 4 },
	{ "fd_read", "iiii:i", wasm_fd_read, 4 },
	{ "fd_readdir", "iiiIi:i", wasm_fd_readdir, 4 },
	{ "fd_renumber", "ii:i", wasm_fd_renumber },
	{ "fd_seek", "iIii:i", wasm_fd_seek, 8 },
	{ "fd_sync", "i:i", wasm_fd_sync },
	{ "fd_tell", "ii:i", wasm_fd_tell, 8 },
	{ "fd_write", "iiii:i", wasm_fd_write, 4 },
	{ "path_create_directory", "iii:i", wasm_path_create_directory },
	{ "path_filestat_get", "iiiii:i", wasm_path_filestat_get },
	{ "path_filestat_set_times", "iiiiIIi:i", wasm_path_filestat_set_times },
	{ "path_link", "iiiiiii:i", wasm_path_link },
	{ "path_open", "iiiiiIIii:i", wasm_path_open, 4 },
	{ "path_readlink", "iiiiii:i", wasm_path_readlink, 4 },
	{ "path_remove_directory", "iii:i", wasm_path_remove_directory },
	{ "path_rename", "iiiiii:i", wasm_path_rename },
	{ "path_symlink", "iiiii:i", wasm_path_symlink },
	{ "path_unlink_file", "iii:i", wasm_path_unlink_file },
	{ "poll_oneoff", "iiii:i", poll_oneoff, 4 },
	{ "proc_exit", "i:", proc_exit },
	{ "random_get", "ii:i", random_get },
	{ "sched_yield", ":i", do_nothing },

	/* These give ENOTSUP. */
	{ "fd_fdstat_set_rights", "iII:i" },
	{ "proc_raise", "i:i" },
	{ "sock_accept", "iii:i" },
	{ "sock_recv", "iiiiii:i" },
	{ "sock_send", "iiiii:i" },
	{ "sock_shutdown", "ii:i" },
	{ NULL },
};
_Static_assert(COUNT_OF(WASM_CALLS) <= WASM_CALL_BEGIN, "each call needs a number");

static struct wasm_order returning(int64_t status)
{
	return (struct wasm_order){ WASM_ORDER_RETURN, .value = wasm_errno((int)status) };
}

static struct wasm_order answer(struct wasm_host *host, const struct wasm_request *request)
{
	if (request->call == WASM_CALL_BEGIN || request->call == WASM_CALL_END) {
		host->has_exited = request->call == WASM_CALL_END;
		return returning(0);
	}
	if (request->call >= COUNT_OF(WASM_CALLS) || !WASM_CALLS[request->call].answer)
		return returning(-ENOTSUP);

	const struct wasm_call *call = &WASM_CALLS[request->call];
	uint64_t args[WASM_ARGUMENTS_MAX] = { 0 }, address = 0;
	for (size_t i = 0; call->signature[i] != ':'; i++)
		address = args[i] = request->arguments[i] &
				    (call->signature[i] == 'i' ? UINT32_MAX : UINT64_MAX);
	if (call->result_bytes > 0 &&
	    !wasm_engine_holds(&host->engine, address, call->result_bytes))
		return returning(-EFAULT);

	int64_t result = call->answer(host, args);
	if (result < 0 || call->result_bytes == 0)
		return returning(result);
	if (call->result_bytes == sizeof(uint32_t))
		return (struct wasm_order){ WASM_ORDER_SUCCEED, address, (uint64_t)result };
	return returning(wasm_engine_store(&host->engine, address, &result, sizeof(result)));
}

void wasm_serve(struct wasm_host *host)
{
	for (struct wasm_request request; wasm_engine_next(&host->engine, &request);) {
		struct wasm_order order = answer(host, &request);
		if (host->has_exited)
			return;
		wasm_engine_order(&host->engine, order);
	}
}
