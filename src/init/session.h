/* Gives the caller a session of its own, which parts it from the host's terminal, and its streams.
 */
#pragma once

#include <sys/ioctl.h>
#include <termios.h>

#include "base/error.h"

/* In `streams`: this one is the sandbox's own terminal. */
#define STREAM_TERMINAL (-2)

struct session {
	int streams[3]; /* the descriptors that become 0, 1 and 2 */
	bool has_terminal;
	struct termios terminal_mode;
	struct winsize terminal_size;
};

/* With a terminal, it opens both sides of a new pty. Takes no heap. */
int session_start(const struct session *session, int *master_fd, int *terminal_fd,
		  struct error *err);

/* Just opens that pty. Returns its far side, or a negative errno. */
int session_open_terminal(const struct session *session, int *master_fd);
