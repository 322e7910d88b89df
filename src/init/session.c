#include "init/session.h"

#include <stdio.h>
#include <unistd.h>

#include "base/fd.h"

int session_open_terminal(const struct session *session, int *master_fd)
{
	/* The first is the sandbox's own even if /dev is shared. A host may let only root open it.
	 */
	if ((*master_fd = open_trusted(AT_FDCWD, "/dev/pts/ptmx", O_RDWR | O_NONBLOCK)) < 0)
		*master_fd = open_trusted(AT_FDCWD, "/dev/ptmx", O_RDWR | O_NONBLOCK);
	if (*master_fd < 0)
		return *master_fd;
	if (ioctl(*master_fd, TIOCSPTLCK, &(int){ 0 }) < 0)
		return -errno;

	AUTO_CLOSE int fd = ioctl(*master_fd, TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC);
	char path[32];
	unsigned number;

	/* gVisor knows only the older way. */
	if (fd < 0 && errno == ENOTTY && ioctl(*master_fd, TIOCGPTN, &number) == 0) {
		snprintf(path, sizeof(path), "/dev/pts/%u", number);
		fd = open_trusted(AT_FDCWD, path, O_RDWR);
	}
	if (fd < 0 || tcsetattr(fd, TCSANOW, &session->terminal_mode) < 0 ||
	    ioctl(fd, TIOCSWINSZ, &session->terminal_size) < 0)
		return -errno;
	return take_fd(&fd);
}

int session_start(const struct session *session, int *master_fd, int *terminal_fd,
		  struct error *err)
{
	if (setsid() < 0)
		return fail(err, -errno, "start a session");
	if (session->has_terminal &&
	    ((*terminal_fd = session_open_terminal(session, master_fd)) < 0 ||
	     ioctl(*terminal_fd, TIOCSCTTY, 0) < 0))
		return fail(err, *terminal_fd < 0 ? *terminal_fd : -errno,
			    "open a terminal for the sandbox");

	for (int fd = 0; fd <= STDERR_FILENO; fd++) {
		int from = session->streams[fd] == STREAM_TERMINAL ? *terminal_fd
								   : session->streams[fd];
		if (from != fd && dup2(from, fd) < 0)
			return fail(err, -errno, "attach the command's streams");
	}
	return 0;
}
