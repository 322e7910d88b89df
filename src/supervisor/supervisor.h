/* The state of one run, shared by its start, its loop and its end. Private to src/sandbox and to
 * the server. */
#pragma once

#include "base/signals.h"
#include "changes/mount/cow.h"
#include "init/spawn.h"
#include "net/brokers.h"
#include "supervisor/cover_watch.h"
#include "supervisor/exit_status.h"
#include "supervisor/kept.h"
#include "supervisor/limits/monitor.h"
#include "supervisor/rootfs.h"
#include "supervisor/terminal/streams.h"
#include "supervisor/terminal/terminal.h"
#include "supervisor/watcher_client.h"
#include "tiers/landlock/launch.h"

/* After SIGTERM at the time limit, the command has this long before it is killed. */
#define SUPERVISOR_GRACE_MS 500

/* The services of a lasting sandbox have this long to put their files in order. */
#define SUPERVISOR_STOP_GRACE_MS 5000

struct engine_side {
	int saved_fd, disk_fd;  /* of a VM, until the engine has them */
	struct session session; /* of a run's command */
	bool is_booting;
};

struct supervisor {
	struct pool pool;
	struct plan plan;
	struct result *result;
	struct spec spec;
	struct limits limits;
	struct monitor monitor;
	struct watch watch;
	struct watching watching;
	pid_t zombie_pid; /* of the last process, once it has ended */

	struct terminal terminal;
	struct streams streams;
	struct brokers brokers;
	struct cow cow;
	struct roots roots;
	struct kept kept;
	struct engine_side engine;
	struct bare bare;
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
	int wait_ms;         /* until the next thing is due */
	uint64_t sudo_count; /* how often a process has become root */
	int exec_error;
	struct ending ending;
	struct timespec started_at;
	sigset_t mask_before;

	/* For a server. */
	void (*hear)(void *context, const char *text, bool is_minor); /* in place of `notice` */
	void *context;
	int exec_number,
		idle_number;      /* the last command, and the last that is gone without trace */
	bool is_inspected;        /* no process has lived since the last inspection */
	bool is_held;             /* paused on request */
	bool must_shed, has_shed; /* the running commands are to go, so that the services may fit in
				     --memory */
};

/* Init ends the run by itself this long after the supervisor should have. */
#define SUPERVISOR_BACKSTOP_MS (UINT64_C(2) * SUPERVISOR_GRACE_MS)

/* Call supervisor_end() even if this fails. */
int supervisor_begin(struct supervisor *supervisor, const struct run_request *request,
		     struct result *result, struct error *err);

/* Makes the plan and the sandbox, and tells init to start the command. */
int supervisor_launch(struct supervisor *supervisor, const struct run_request *request,
		      struct error *err);

/* Starts the clock, and returns what init is to do. */
struct init_config supervisor_init_config(struct supervisor *supervisor);

/* Waits `most_ms` at most, also for `other`, and attends to the sandbox. Returns false when that
 * has ended. */
bool supervisor_turn(struct supervisor *supervisor, struct pollfd *other, uint64_t most_ms);

/* Completes the result, and frees all. `failure` is that of the launch, or NULL. */
void supervisor_end(struct supervisor *supervisor, const struct run_request *request,
		    struct error *failure);

/* Deals with what has been left in the host's folders. `label` is for the record, or NULL.
 * watching_wait() must follow. */
void supervisor_inspect(struct supervisor *supervisor, bool saw_sudo, enum watcher_request request,
			const char *label, struct result *result);

/* Tells the user now. A minor thing is left out where it would disturb a program's screen. */
void supervisor_tell(struct supervisor *supervisor, const char *news, bool is_minor);

/* Fills in the limits and the layers. */
void supervisor_describe(const struct supervisor *supervisor, struct result *result);

/* Asks all processes to end, and makes them after `grace_ms`. */
void supervisor_stop(struct supervisor *supervisor, uint64_t grace_ms);

bool supervisor_is_ending(const struct supervisor *supervisor);
void supervisor_hold(struct supervisor *supervisor, bool holds);

static inline bool supervisor_is_up(const struct supervisor *supervisor)
{
	return supervisor->result->started && !supervisor->engine.is_booting;
}

/* A lasting sandbox that has no process needs no watching. An engine is frozen then. */
static inline bool supervisor_is_idle(const struct supervisor *supervisor)
{
	return supervisor->plan.lasting_folder && !supervisor->engine.is_booting &&
	       supervisor->idle_number == supervisor->exec_number;
}

/* Ends the run at once, since a guard has failed. */
void supervisor_abort(struct supervisor *supervisor, const struct error *err);

/* Measures now, and returns true if the sandbox must end. */
bool supervisor_check_disk(struct supervisor *supervisor);

/* Stops this process, or its whole job, until it is resumed. The sandbox must stand. */
void supervisor_stop_self(struct supervisor *supervisor, bool whole_job);

void supervisor_note_timeout(struct supervisor *supervisor);

/* Starts the clock for --timeout. */
void supervisor_start_clock(struct supervisor *supervisor);

/* engine.c. Each does nothing for a tier that has no guest. */
int engine_open(struct supervisor *supervisor, struct error *err);
int engine_start(struct supervisor *supervisor, struct error *err);
int engine_update(struct supervisor *supervisor, struct error *err);
void engine_close(struct engine_side *engine);
