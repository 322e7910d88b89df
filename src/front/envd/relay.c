#include "front/envd/relay.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/fd.h"
#include "net/rules/address.h"

static int dial(struct address address, uint16_t port)
{
	union socket_address to;
	socklen_t size = address_to_socket(&address, port, &to);
	AUTO_CLOSE int fd = socket(to.any.sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
	if (fd < 0 || connect(fd, &to.any, size) < 0)
		return -errno;
	setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
	return take_fd(&fd);
}

/* gVisor can fail a blocking read with EAGAIN. */
static int pump(int from_fd, int to_fd)
{
	for (char bytes[64 * KIB];;) {
		poll(&(struct pollfd){ from_fd, POLLIN }, 1, -1);
		ssize_t size = read(from_fd, bytes, sizeof(bytes));
		if (size == 0 || (size < 0 && errno != EAGAIN))
			return 0;
		if (size > 0 && write_all(to_fd, bytes, (size_t)size) < 0)
			return -EPIPE;
	}
}

int relay_port(uint16_t port)
{
	int fd = dial(address_from_v4(INADDR_LOOPBACK), port);
	if (fd < 0 && (fd = dial(ADDRESS_LOOPBACK_V6, port)) < 0) {
		dprintf(STDOUT_FILENO,
			"HTTP/1.1 502 Bad Gateway\r\nContent-Type: application/json\r\n\r\n"
			"{\"code\":502,\"message\":\"The sandbox is running but port is not open\",\"port\":%u}",
			port);
		return EXIT_FAILURE;
	}
	pid_t sender = fork();
	if (sender == 0) {
		/* A server may stop reading and yet answer, so only the client's end ends both. */
		if (pump(STDIN_FILENO, fd) < 0)
			pump(STDIN_FILENO, open_trusted(AT_FDCWD, "/dev/null", O_WRONLY));
		shutdown(fd, SHUT_RDWR);
		_exit(EXIT_SUCCESS);
	}
	if (sender < 0)
		return EXIT_FAILURE;
	pump(fd, STDOUT_FILENO);
	kill(sender, SIGKILL);
	waitpid(sender, NULL, 0);
	return EXIT_SUCCESS;
}
