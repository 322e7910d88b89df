#include "tiers/guest/engine/freezer.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/dir.h"
#include "base/fd.h"
#include "base/text.h"

#define TIMEOUT_MS 200
#define LOOK_AGAIN_US 100

/* Whether it has a thread that is neither stopped nor another's to stop. */
static bool is_free(int proc_fd, pid_t pid)
{
	char path[32], text[KIB];
	snprintf(path, sizeof(path), "%d/task", pid);
	AUTO_DIR struct dir threads = { open_trusted(proc_fd, path, O_RDONLY | O_DIRECTORY) };
	for (const char *name; (name = dir_next(&threads));) {
		snprintf(path, sizeof(path), "%s/status", name);
		const char *state = read_small(threads.fd, path, text, sizeof(text)) > 0
					    ? strstr(text, "\nState:\t")
					    : NULL;
		if (state && !strchr("TtZX", state[strlen("\nState:\t")]) &&
		    labelled_number(text, "TracerPid:") == 0)
			return true;
	}
	return false;
}

/* A tracer is older than its tracees, so it has stopped before they are looked at. */
static void stop_in_order(struct freezer *freezer)
{
	uint64_t end_ms = clock_now_ms() + TIMEOUT_MS;
	AUTO_DIR struct dir dir = { open_trusted(AT_FDCWD, "/proc", O_RDONLY | O_DIRECTORY) };
	for (const char *name; (name = dir_next(&dir));) {
		pid_t pid = (pid_t)strtol(name, NULL, 10);
		if (pid <= 1 || !is_free(dir.fd, pid))
			continue;
		if (freezer->count < FREEZER_HELD_MAX)
			freezer->held[freezer->count++] = pid;
		kill(pid, SIGSTOP);
		while (is_free(dir.fd, pid) && clock_now_ms() < end_ms)
			usleep(LOOK_AGAIN_US);
	}
}

void freezer_hold(struct freezer *freezer)
{
	if (freezer->spares_tracees && !freezer->is_holding)
		stop_in_order(freezer);
	kill(-1, SIGSTOP);
	freezer->is_holding = true;
}

/* A tracer lets its tracees go on by itself. */
void freezer_release(struct freezer *freezer)
{
	if (!freezer->spares_tracees || freezer->count == FREEZER_HELD_MAX)
		kill(-1, SIGCONT);
	while (freezer->count > 0)
		kill(freezer->held[--freezer->count], SIGCONT);
	freezer->is_holding = false;
}
