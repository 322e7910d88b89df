/*
 * We talk to the manager on its private socket, as systemctl does. That needs no bus and no
 * library, and it tells us when the job has ended without a subscription.
 */
#include "supervisor/limits/scope.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "supervisor/limits/dbus.h"

#define SCOPE_WAIT_MS 10000
#define READ_BYTES (16 * KIB)
#define MESSAGE_BYTES_MAX MIB

bool scope_has_manager(void)
{
	return access("/run/systemd/system", F_OK) == 0;
}

static int connect_to_manager(void)
{
	struct sockaddr_un address = { AF_UNIX, "/run/systemd/private" };
	if (geteuid() != 0)
		snprintf(address.sun_path, sizeof(address.sun_path), "/run/user/%u/systemd/private",
			 geteuid());
	const struct timeval patience = { .tv_sec = SCOPE_WAIT_MS / 1000 };
	struct ucred manager;
	AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
	if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof(patience)) < 0 ||
	    connect(fd, (struct sockaddr *)&address, sizeof(address)) < 0 ||
	    getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &manager, &(socklen_t){ sizeof(manager) }) < 0)
		return -errno;

	/* To a manager outside our pid namespace, our pids would name other processes. */
	return manager.pid > 0 ? take_fd(&fd) : -ESRCH;
}

void scope_request(struct scope *scope, pid_t child, const char *const *controllers)
{
	AUTO_CLOSE int fd = scope_has_manager() ? connect_to_manager() : -1;
	if (fd < 0)
		return;
	snprintf(scope->unit, sizeof(scope->unit), "hutch-%d-%llx.scope", getpid(),
		 (unsigned long long)clock_now_us());
	AUTO_TEXT struct text request = { 0 };
	const pid_t pids[] = { getpid(), child, 0 };
	dbus_write_request(&(struct dbus_scope){ scope->unit, pids, controllers }, &request);
	scope->is_requested = !request.failed && send(fd, request.data, request.size,
						      MSG_NOSIGNAL) == (ssize_t)request.size;
	if (scope->is_requested)
		scope->fd = take_fd(&fd);
}

static bool receive_more(int fd, uint64_t end_ms, struct text *received)
{
	struct pollfd wait = { .fd = fd, .events = POLLIN };
	int count;
	while ((count = poll(&wait, 1, (int)excess(end_ms, clock_now_ms()))) < 0 && errno == EINTR)
		continue;
	if (count <= 0 || clock_now_ms() > end_ms || received->size > MESSAGE_BYTES_MAX ||
	    !text_reserve(received, READ_BYTES))
		return false;
	ssize_t size = recv(fd, received->data + received->size, READ_BYTES, MSG_DONTWAIT);
	received->size += size > 0 ? (size_t)size : 0;
	return size > 0;
}

/* The call only queues a job. */
static void await_job(const struct scope *scope)
{
	AUTO_TEXT struct text received = { 0 };
	uint64_t end_ms = clock_now_ms() + SCOPE_WAIT_MS;
	enum dbus_event event = DBUS_INCOMPLETE;
	while (event == DBUS_INCOMPLETE && receive_more(scope->fd, end_ms, &received)) {
		struct cursor rest = cursor_over(received.data, received.size);
		while ((event = dbus_take(&rest, scope->unit)) == DBUS_OTHER)
			continue;
		memmove(received.data, rest.at, received.size = rest.left);
	}
}

bool scope_await(struct scope *scope)
{
	if (!scope->is_requested)
		return false;
	await_job(scope);
	scope_abandon(scope);
	char membership[PATH_MAX];
	read_small(AT_FDCWD, "/proc/self/cgroup", membership, sizeof(membership));
	return strstr(membership, scope->unit);
}

void scope_abandon(struct scope *scope)
{
	if (scope->is_requested)
		close_fd(&scope->fd);
	scope->is_requested = false;
}
