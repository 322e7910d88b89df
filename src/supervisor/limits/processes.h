/* Adds up what a sandbox's processes use, from its own /proc, for limits that no cgroup enforces.
 */
#pragma once

#include <sys/types.h>

#include "base/util.h"

/* A total over processes that come and go. It counts rises only, so an exit takes nothing back. */
struct counters {
	uint64_t total, last_sum;
};

struct processes {
	int proc_fd;
	pid_t top;      /* init, if that /proc is the host's; else 0 */
	dev_t temp_dev; /* files there are counted elsewhere */
	dev_t memfd_dev;
	bool has_reapers; /* init's children are hutch's own */
	struct counters cpu_ms, written_bytes;
};

struct processes_memory {
	uint64_t private_bytes; /* resident or swapped, page tables included */
	uint64_t shared_bytes;  /* mapped shared memory */
};

/* Files that have no name, and last only while a process holds them open. */
struct processes_unlinked {
	uint64_t memory_bytes, disk_bytes;
	bool incomplete; /* a process keeps its descriptors from us */
};

/* What the processes have written, to files or elsewhere, with that of the children they reaped. */
struct processes_writes {
	uint64_t bytes;
	uint64_t page_bytes;  /* those that have made a file's page dirty */
	uint64_t hidden_work; /* changes when a process does anything whose count is closed to us */
};

/* No sandbox's memory is more than this, which is that of all the host's processes. It is cheap. */
uint64_t processes_host_memory_bytes(void);

/* Each of these returns a negative errno if the processes can't be listed. */

/* Brings `cpu_ms` up to date, and `written_bytes` too if asked, which needs root. */
int processes_update(struct processes *processes, bool with_writes);

/* Unless `exact`, a page that several processes share counts once for each. That is much faster. */
int processes_memory(const struct processes *processes, bool exact,
		     struct processes_memory *memory);

/* Kills a process that has more than `bytes` of private memory. Returns whether there was one. */
bool processes_kill_larger(const struct processes *processes, uint64_t bytes);

int processes_writes(const struct processes *processes, struct processes_writes *writes);

int processes_unlinked(const struct processes *processes, struct processes_unlinked *unlinked);
