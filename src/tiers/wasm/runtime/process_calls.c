/* WASI's calls that concern no one file: arguments, variables, clocks, waiting and exit. */
#include <poll.h>
#include <sys/random.h>

#include "base/clock.h"
#include "tiers/wasm/runtime/wasi.h"

#define SUBSCRIPTIONS_MAX 1024
#define EVENT_CLOCK 0
#define EVENT_READ 1
#define EVENT_WRITE 2
#define CLOCK_IS_ABSOLUTE 1
#define EVENT_HUNG_UP 1

struct subscription {
	uint64_t userdata;
	uint8_t kind, padding[7];
	uint32_t source, unused; /* a clock or a descriptor */
	uint64_t timeout_ns, precision_ns;
	uint16_t flags;
};

struct event {
	uint64_t userdata;
	uint16_t error;
	uint8_t kind, padding[5];
	uint64_t bytes, flags;
};

/* Stores how many strings there are, and returns their size. */
static int64_t measure_list(struct wasi_call *call, char *const *list)
{
	uint32_t count = 0;
	int64_t bytes = 0;
	for (; list[count]; count++)
		bytes += (int64_t)strlen(list[count]) + 1;
	return wasm_engine_store(call->engine, call->args[0], &count, sizeof(count)) ?: bytes;
}

static int64_t store_list(struct wasi_call *call, char *const *list)
{
	uint64_t pointers_address = call->args[0], strings_address = call->args[1];
	AUTO_TEXT struct text pointers = { 0 }, strings = { 0 };
	for (; *list; list++) {
		uint32_t pointer = (uint32_t)(strings_address + strings.size);
		text_add(&pointers, (const char *)&pointer, sizeof(pointer));
		text_add(&strings, *list, strlen(*list) + 1);
	}
	if (pointers.failed || strings.failed)
		return -ENOMEM;
	if (wasm_engine_store(call->engine, pointers_address, pointers.data, pointers.size) < 0)
		return -EFAULT;
	return wasm_engine_store(call->engine, strings_address, strings.data, strings.size);
}

static int64_t args_sizes_get(struct wasi_call *call)
{
	return measure_list(call, call->wasi->argv);
}

static int64_t args_get(struct wasi_call *call)
{
	return store_list(call, call->wasi->argv);
}

static int64_t environ_sizes_get(struct wasi_call *call)
{
	return measure_list(call, call->wasi->envp);
}

static int64_t environ_get(struct wasi_call *call)
{
	return store_list(call, call->wasi->envp);
}

/* WASI's first two clocks are Linux's. The other two count the engine's processor time. */
static int64_t read_clock(const struct wasm_engine *engine, uint64_t id,
			  int (*ask)(clockid_t, struct timespec *))
{
	clockid_t clock = (clockid_t)id;
	struct timespec time;
	if (id > CLOCK_THREAD_CPUTIME_ID ||
	    (id > CLOCK_MONOTONIC && clock_getcpuclockid(engine->pid, &clock) != 0))
		return -EINVAL;
	return ask(clock, &time) < 0 ? -errno : clock_ns(time);
}

static int64_t clock_res_get(struct wasi_call *call)
{
	return read_clock(call->engine, call->args[0], clock_getres);
}

static int64_t clock_time_get(struct wasi_call *call)
{
	return read_clock(call->engine, call->args[0], clock_gettime);
}

static int64_t random_get(struct wasi_call *call)
{
	char *buffer = call->wasi->buffer;
	for (uint64_t address = call->args[0], end = address + call->args[1]; address < end;) {
		ssize_t size = getrandom(buffer, min_u64(end - address, WASI_BUFFER_BYTES), 0);
		if (size < 0)
			return -errno;
		if (wasm_engine_store(call->engine, address, buffer, (size_t)size) < 0)
			return -EFAULT;
		address += (uint64_t)size;
	}
	return 0;
}

/* Returns the longest that this subscription lets us wait. One that is in error allows no wait. */
static uint64_t subscribe(struct wasi *wasi, const struct subscription *one, struct pollfd *watched,
			  struct event *event)
{
	*event = (struct event){ .userdata = one->userdata, .kind = one->kind };
	*watched = (struct pollfd){ -1, one->kind == EVENT_READ ? POLLIN : POLLOUT };
	if (one->kind == EVENT_CLOCK && one->source <= CLOCK_MONOTONIC) {
		if (!(one->flags & CLOCK_IS_ABSOLUTE))
			return one->timeout_ns;
		return excess(one->timeout_ns,
			      read_clock(&wasi->engine, one->source, clock_gettime));
	}

	bool is_file = one->kind == EVENT_READ || one->kind == EVENT_WRITE;
	if (is_file && wasi_descriptor(wasi, one->source)) {
		watched->fd = wasi->descriptors[one->source].fd;
		return UINT64_MAX;
	}
	event->error = wasi_errno(is_file ? -EBADF : -EINVAL);
	return 0;
}

static int64_t poll_oneoff(struct wasi_call *call)
{
	struct subscription asked[SUBSCRIPTIONS_MAX];
	struct pollfd watched[SUBSCRIPTIONS_MAX];
	struct event events[SUBSCRIPTIONS_MAX];
	uint64_t waits_ns[SUBSCRIPTIONS_MAX], least_ns = UINT64_MAX, count = call->args[2];
	if (count == 0 || count > SUBSCRIPTIONS_MAX)
		return -EINVAL;
	if (wasm_engine_load(call->engine, call->args[0], asked, count * sizeof(*asked)) < 0)
		return -EFAULT;
	for (size_t i = 0; i < count; i++) {
		waits_ns[i] = subscribe(call->wasi, &asked[i], &watched[i], &events[i]);
		least_ns = min_u64(least_ns, waits_ns[i]);
	}

	struct timespec wait = wasi_timespec(least_ns);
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
	if (wasm_engine_store(call->engine, call->args[1], events, kept * sizeof(*events)) < 0)
		return -EFAULT;
	return (int64_t)kept;
}

static int64_t proc_exit(struct wasi_call *call)
{
	call->wasi->has_exited = true;
	call->wasi->exit_code = (uint8_t)call->args[0];
	return 0;
}

/* There is no other thread to yield to. */
static int64_t do_nothing(struct wasi_call *call)
{
	(void)call;
	return 0;
}

const struct wasi_function WASI_PROCESS_CALLS[] = {
	[WASM_CALL_YIELD] = { "sched_yield", ":i", do_nothing },
	[WASM_CALL_EXIT] = { "proc_exit", "i:", proc_exit },
	{ "args_get", "ii:i", args_get },
	{ "args_sizes_get", "ir:i", args_sizes_get },
	{ "clock_res_get", "iR:i", clock_res_get },
	{ "clock_time_get", "iIR:i", clock_time_get },
	{ "environ_get", "ii:i", environ_get },
	{ "environ_sizes_get", "ir:i", environ_sizes_get },
	{ "poll_oneoff", "iiir:i", poll_oneoff },
	{ "random_get", "ii:i", random_get },

	/* With no handler, these give ENOTSUP. */
	{ "fd_fdstat_set_rights", "iII:i" },
	{ "proc_raise", "i:i" },
	{ "sock_accept", "iii:i" },
	{ "sock_recv", "iiiiii:i" },
	{ "sock_send", "iiiii:i" },
	{ "sock_shutdown", "ii:i" },
	{ NULL },
};
