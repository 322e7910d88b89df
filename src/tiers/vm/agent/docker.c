/* Starts the VM's own Docker Engine when a client first connects, as systemd would. */
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/dir.h"
#include "init/sudo.h"
#include "tiers/vm/agent/vm.h"

#define SOCKET_PATH "/run/docker.sock"

static const char SCRIPT[] = "mkdir -p /var/log; exec 3<&0 </dev/null >>/var/log/docker.log 2>&1; "
			     "LISTEN_PID=$$ LISTEN_FDS=1 exec dockerd --host fd://";

int docker_listen(struct guest *guest, struct error *err)
{
	const uint64_t *numbers = guest->config.numbers;
	struct sockaddr_un name = { AF_UNIX, SOCKET_PATH };
	guest->daemon_fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	return bind(guest->daemon_fd, (void *)&name, sizeof(name)) < 0 ||
			       listen(guest->daemon_fd, SOMAXCONN) < 0 ||
			       chown(SOCKET_PATH, (uid_t)numbers[GUEST_UID],
				     (gid_t)numbers[GUEST_GID]) < 0
		       ? fail(err, -errno, "listen on " SOCKET_PATH)
		       : 0;
}

bool docker_has_containers(void)
{
	AUTO_DIR struct dir dir;
	dir_open(&dir, AT_FDCWD, "/var/lib/docker/containers");
	return dir_next(&dir) != NULL;
}

void docker_start(struct guest *guest)
{
	const char *words[] = { SUDO_PATH, "sh", "-c", SCRIPT }, *root = "/";
	const char *variables[] = { "PATH=/usr/bin:/bin" };
	const struct strings parts[] = { [EXEC_ARGUMENTS] = { words, COUNT_OF(words) },
					 [EXEC_VARIABLES] = { variables, COUNT_OF(variables) },
					 [EXEC_DIRECTORY] = { &root, 1 } };
	struct exec_message request = { .lists_fd = lists_write(parts, COUNT_OF(parts)),
					.channel_fd = -1,
					.number = GUEST_DAEMON };
	request.streams[STDIN_FILENO] = fcntl(guest->daemon_fd, F_DUPFD_CLOEXEC, 0);
	for (int fd = STDOUT_FILENO; fd <= STDERR_FILENO; fd++)
		request.streams[fd] = open_trusted(AT_FDCWD, "/dev/null", O_RDWR);
	guest->has_daemon = tasks_start(guest, request) == 0;
}

/* Those who wait would only have it started again. */
void docker_note_end(struct guest *guest)
{
	for (int fd;
	     guest->has_daemon && (fd = accept4(guest->daemon_fd, NULL, NULL, SOCK_CLOEXEC)) >= 0;)
		close(fd);
	guest->has_daemon = false;
}
