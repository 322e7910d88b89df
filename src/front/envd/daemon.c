#include "front/envd/daemon.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/json_output.h"

#define PREFIX "hutch-envd/"
#define READ_BYTES (64 * KIB)
#define SOCKETS_BYTES_MAX (64 * MIB)

pid_t daemon_fork(const int *keep, size_t count)
{
	pid_t pid = fork();
	if (pid != 0)
		return pid < 0 ? -errno : pid;
	if (nullify_streams(STDERR_FILENO) < 0)
		_exit(EXIT_FAILURE);
	close_others(keep, count);
	setsid();
	return 0;
}

static int open_socket(const char *name, bool listens)
{
	struct sockaddr_un address = { AF_UNIX };
	int size = snprintf(address.sun_path + 1, sizeof(address.sun_path) - 1, PREFIX "%s", name);
	if ((size_t)size >= sizeof(address.sun_path) - 1)
		return -ESRCH;
	socklen_t length = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + (size_t)size);
	AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
	if (fd < 0 || (listens ? bind(fd, &address, length) < 0 || listen(fd, SOMAXCONN) < 0
			       : connect(fd, &address, length) < 0))
		return errno == ECONNREFUSED ? -ESRCH : -errno;
	return take_fd(&fd);
}

int daemon_listen(const char *name)
{
	return open_socket(name, true);
}

int daemon_connect(const char *name)
{
	return open_socket(name, false);
}

struct strings daemon_list(struct pool *pool, const char *prefix)
{
	struct strings names = { 0 };
	AUTO_TEXT struct text sockets = { 0 };
	read_trusted("/proc/net/unix", SOCKETS_BYTES_MAX, &sockets);
	const char *start = pool_printf(pool, " @" PREFIX "%s", prefix);
	for (const char *at = text_string(&sockets); (at = strstr(at, start));) {
		at += strlen(start);
		strings_add_new(pool, &names, pool_copy(pool, at, strcspn(at, "\n")));
	}
	return names;
}

int daemon_send(int fd, json_t *message)
{
	return json_write_as(fd, message, JSON_COMPACT);
}

int daemon_receive(const struct request *request, int fd, struct text *unread, uint64_t deadline_ms,
		   json_t **message)
{
	const char *end;
	for (size_t scanned = 0;
	     !(end = memchr(text_string(unread) + scanned, '\n', unread->size - scanned));) {
		scanned = unread->size;
		int status = request ? request_wait(request, fd, deadline_ms) : 1;
		if (status <= 0)
			return status;
		if (unread->size > REQUEST_JSON_BYTES_MAX || !text_reserve(unread, READ_BYTES))
			return -EFBIG;
		ssize_t size = read(fd, unread->data + unread->size, READ_BYTES);
		if (size <= 0)
			return -ESRCH;
		unread->size += (size_t)size;
	}
	size_t size = (size_t)(end - unread->data) + 1;
	*message = json_loadb(unread->data, size, JSON_ALLOW_NUL, NULL);
	memmove(unread->data, unread->data + size, unread->size -= size);
	return *message ? 1 : -EBADMSG;
}
