/* The state of one run, shared by its start, its loop and its end. Private to src/sandbox. */
#pragma once

#include "confine/spawn.h"
#include "sandbox/brokers.h"
#include "sandbox/cow.h"
#include "sandbox/monitor.h"
#include "sandbox/roots.h"
#include "sandbox/signals.h"
#include "sandbox/streams.h"
#include "sandbox/terminal.h"
#include "sandbox/watch.h"

/* After SIGTERM at the time limit, the command has this long before it is killed. */
#define SUPERVISOR_GRACE_MS 500

struct supervisor {
	struct pool pool;
	struct plan plan;
	struct result *result;
	struct spec spec;
	struct limits limits;
	struct monitor monitor;
	struct watch watch;
	struct terminal terminal;
	struct streams streams;
	struct brokers brokers;
	struct cow cow;
	struct roots roots;
	void (*notice)(const char *text);

	struct spawned init;
	int signal_fd;
	int handles[CHANNEL_FDS_MAX]; /* indexed by enum ready_fd */

	uint64_t start_ms;
	uint64_t deadline_ms; /* or 0 */
	uint64_t kill_at_ms;  /* once the run is being ended: when to press harder; else 0 */
	uint64_t listen_at_us;
	int kill_stage;
	bool is_paused;
	int cancelled_by; /* the last signal that asked the run to end, or 0 */
	bool terminal_interrupted;
	bool saw_sudo;
	int exec_error;
	bool has_status;
	int wait_status;
};

/* Init ends the run by itself this long after the supervisor should have. */
#define SUPERVISOR_BACKSTOP_MS (UINT64_C(2) * SUPERVISOR_GRACE_MS)

/* Makes the plan and the sandbox, and tells init to start the command. */
int supervisor_launch(struct supervisor *supervisor, const struct run_request *request,
		      struct error *err);

/* Runs until init reports the end, or is gone. */
void supervise(struct supervisor *supervisor);

/* Stops this process, or its whole job, until it is resumed. The sandbox must stand. */
void supervisor_stop_self(struct supervisor *supervisor, bool whole_job);

/* Passes on the last of the command's output. */
void supervisor_drain(struct supervisor *supervisor);

void supervisor_note_timeout(struct supervisor *supervisor);
