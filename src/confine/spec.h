/* All that the sandbox's init needs. It is complete before the clone, and init only reads it. */
#pragma once

#include <sys/ioctl.h>
#include <termios.h>

#include "confine/identity.h"
#include "confine/layout.h"

#define SPEC_HOSTNAME "hutch"

/* In `streams`: this one is the sandbox's own terminal. */
#define STREAM_TERMINAL (-2)

struct spec {
	const struct layout *layout;
	const struct identity *identity;
	const char *const *argv;
	const char *const *envp;
	const char *directory;

	int streams[3]; /* the descriptors that become 0, 1 and 2 */
	bool has_terminal;
	struct termios terminal_mode;
	struct winsize terminal_size;

	int landlock_abi;
	uint64_t tasks_max;   /* processes and threads, init included; 0 for no bound */
	uint64_t deadline_ms; /* when init ends the run, should the supervisor fail to; or 0 */
	bool counts_disk;
	bool counts_memory;
};
