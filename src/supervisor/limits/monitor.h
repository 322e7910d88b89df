/* Samples a running sandbox, and says when a limit ends the run or should hold it back. */
#pragma once

#include "supervisor/limits/disk.h"
#include "supervisor/limits/limits.h"
#include "supervisor/limits/processes.h"

#define MONITOR_SAMPLE_MS 20
#define MONITOR_IDLE_MS 250 /* when the kernel enforces everything, and we only look for news */

/* A token bucket for a rate that the kernel doesn't enforce. */
struct pace {
	double balance;
	uint64_t last_total;
	unsigned samples_in_debt; /* in which use went on, though the sandbox was paused */
};

struct monitor {
	const struct limits *limits;
	struct disk_meter disk;     /* for --disk SIZE */
	struct disk_meter reserves; /* for the free space that every run leaves */
	struct processes processes;
	int scratch_fd, sysv_fd; /* borrowed */
	uint64_t temp_start_bytes;
	uint64_t last_ms, next_ms;
	uint64_t memory_due_ms, disk_due_ms;  /* for the default bounds */
	struct processes_writes first_writes; /* when `reserves` began to count */
	uint64_t peak_memory_bytes;
	uint64_t charged_us;  /* our own processor time, spent on the command's behalf */
	uint64_t boot_cpu_ms; /* what a guest took to start, which is not the command's */
	struct pace cpu_pace, write_pace;
	bool wants_pause;
};

/* Before the command starts. Call monitor_close() even if this fails. `users_fd` is for the disk
 * meter. */
int monitor_open(struct monitor *monitor, const struct limits *limits, const struct layout *layout,
		 int users_fd, struct error *err);

/* Once the sandbox stands. `temp_start_bytes` is what set-up put in the private space. */
int monitor_attach(struct monitor *monitor, int root_fd, int scratch_fd, int sysv_fd,
		   uint64_t temp_start_bytes, struct error *err);

/* Call at `next_ms`. Returns true, with the reason in `result`, if the run must end. */
bool monitor_sample(struct monitor *monitor, struct result *result);

/* The same for --disk alone. With `is_last`, it measures afresh, and counts no process's files. */
bool monitor_check_disk(struct monitor *monitor, bool is_last, struct result *result);

/* The same for processes that a kernel has killed for --memory. */
bool monitor_check_memory_kills(const struct monitor *monitor, struct result *result);

void monitor_note_boot(struct monitor *monitor);

/* The first sets the outcome, and returns true. */
bool monitor_note_out_of_memory(const struct monitor *monitor, struct result *result);
void monitor_note_refused_tasks(const struct monitor *monitor, struct result *result);

/* After the last process has gone: the figures, and a limit that was passed since the last sample.
 */
void monitor_finish(struct monitor *monitor, struct result *result);

void monitor_close(struct monitor *monitor);
