/* All that the sandbox's init needs. It starts on the spec, and the orders follow once planned. */
#pragma once

#include <sys/ioctl.h>
#include <termios.h>

#include "confine/identity.h"
#include "confine/layout.h"

#define SPEC_HOSTNAME "hutch"

/* In `streams`: this one is the sandbox's own terminal. */
#define STREAM_TERMINAL (-2)

struct spec {
	const struct layout *base;
	const struct identity *identity;

	int streams[3]; /* the descriptors that become 0, 1 and 2 */
	bool has_terminal;
	struct termios terminal_mode;
	struct winsize terminal_size;

	int landlock_abi;
	uint64_t tasks_max; /* processes and threads, init included; 0 for no bound */
	bool counts_disk;
	bool counts_memory;
};

struct orders {
	struct layout layout;
	const char *const *argv;
	const char *const *envp;
	const char *directory;
	uint64_t deadline_ms; /* when init ends the run, should the supervisor fail to; or 0 */
};

/* Memory that init inherits at the same address. The supervisor writes it, and never reads it. */
struct orders *orders_map(struct error *err);
void orders_unmap(struct orders *shared);

/* Copies `orders`, with all that it points to. */
int orders_publish(struct orders *shared, const struct orders *orders, struct error *err);
