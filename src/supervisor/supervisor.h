/* The state of one sandbox, shared by its start, its loop and its end. Private to the supervisor,
 * the tiers and the server. */
#pragma once

#include <poll.h>

#include "base/signals.h"
#include "init/messages.h"
#include "init/spawn.h"
#include "net/listening.h"
#include "net/namespace.h"
#include "net/offline.h"
#include "plan/live_guards.h"
#include "supervisor/cover_watch.h"
#include "supervisor/exit_status.h"
#include "supervisor/limits/monitor.h"
#include "supervisor/refused_calls.h"
#include "supervisor/request.h"
#include "supervisor/terminal/streams.h"
#include "supervisor/terminal/terminal.h"
#include "supervisor/watcher_client.h"

/* After SIGTERM at the time limit, the command has this long before it is killed. */
#define SUPERVISOR_GRACE_MS 500

/* The services of a lasting sandbox have this long to put their files in order. */
#define SUPERVISOR_STOP_GRACE_MS 5000

/* Init ends the run by itself this long after the supervisor should have. */
#define SUPERVISOR_BACKSTOP_MS (UINT64_C(2) * SUPERVISOR_GRACE_MS)

enum kill_stage {
	KILL_NOT_YET,
	KILL_ASKED_NICELY,
	KILL_ASKED_INIT,
	KILL_DONE,
};

/* When things have happened, and are due. */
struct schedule {
	struct timespec started_at; /* as the times of files go */
	uint64_t start_ms;
	uint64_t deadline_ms; /* or 0 */
	enum kill_stage kill_stage;
	uint64_t kill_at_ms;   /* once the run is being ended: when to press harder; else 0 */
	uint64_t listen_at_us; /* when the next system call or query may be answered */
	bool is_paused;
	int wait_ms; /* until the next thing is due */
};

/* What the server of a lasting sandbox and its supervisor share. */
struct lasting_state {
	void (*tell)(void *context, const char *text,
		     bool is_minor);                  /* in place of the request's `notice` */
	void (*ask)(void *context, const char *text); /* likewise; NULL once no question waits */
	void *context;
	int exec_number,
		idle_number;      /* the last command, and the last that is gone without trace */
	bool is_inspected;        /* no process has lived since the last inspection */
	bool is_held;             /* paused on request */
	bool has_killed;          /* a process, since the sandbox last fitted in its memory */
	bool must_shed, has_shed; /* the running commands are to go, so that the services may fit in
				     --memory */
};

/* For the ports that start to listen inside. */
struct port_watch {
	int diag_fd; /* opened at the first look; or -1 */
	bool has_failed;
	uint64_t next_ms;
	struct port_set last, told; /* the first is what listened at the last look */
};

/* The parts that an option calls for. Each is NULL without that, and private to its own file. */
struct optional_parts {
	struct brokers *brokers; /* net/brokers.c */
	struct passing *passing;
	struct cow *cow; /* changes/mount/cow.c */
	struct caches *caches;
	struct kept *kept;
	struct late_write *writes; /* a list */
	struct rootfs_use *rootfs;
	void *tier;
};

struct supervisor {
	struct pool pool;
	const struct run_request *request;
	struct layer *layer; /* a lasting sandbox's, or that of --from; or NULL */
	struct result *result;
	const struct plan *plan;
	struct live_guards guards;

	/* The sandbox. */
	struct spec spec;
	struct session session; /* of a run's command */
	struct spawned init;
	enum init_phase phase; /* SANDBOX_STARTING, then SANDBOX_BOOTING for a guest, then
				  SANDBOX_RUNNING */
	struct handles handles;
	struct network network;

	/* What attends it. */
	struct limits limits;
	struct offline offline;
	struct port_watch ports;
	struct monitor monitor;
	struct cover_watch cover_watch;
	struct watcher_client watcher;
	struct terminal terminal;
	const char *question; /* one that waits for `hutch approve`, or NULL */
	struct streams streams;
	struct optional_parts parts;

	/* How it goes. */
	int signal_fd;
	sigset_t mask_before;
	struct schedule schedule;
	bool told_of_32_bit;
	struct refused_calls refused_calls;
	uint64_t sudo_count; /* how often a process has become root */
	struct ending ending;
	struct lasting_state lasting;
};

static inline bool supervisor_is_up(const struct supervisor *supervisor)
{
	return supervisor->phase == SANDBOX_RUNNING;
}

/* A lasting sandbox that has no process needs no watching. An engine is frozen then. */
static inline bool supervisor_is_idle(const struct supervisor *supervisor)
{
	return supervisor->request->lasting && supervisor_is_up(supervisor) &&
	       supervisor->lasting.idle_number == supervisor->lasting.exec_number;
}

static inline bool supervisor_is_ending(const struct supervisor *supervisor)
{
	return supervisor->schedule.kill_stage != KILL_NOT_YET;
}

/* run.c */

/* Call supervisor_end() even if this fails. The request must last until then. */
int supervisor_begin(struct supervisor *supervisor, const struct run_request *request,
		     struct result *result, struct error *err);

/* Completes the result, and frees all. `failure` is that of the launch, or NULL. */
void supervisor_end(struct supervisor *supervisor, struct error *failure);

/* Fills in the limits and the layers. */
void supervisor_describe(const struct supervisor *supervisor, struct result *result);

/* launch.c */

/* Makes the plan and the sandbox, and tells init to start the command. */
int supervisor_launch(struct supervisor *supervisor, struct error *err);

/* Steps of that, for a command whose sandbox is built already. */
int supervisor_plan(struct supervisor *supervisor, struct plan *plan, struct error *err);
int supervisor_open_monitor(struct supervisor *supervisor, struct error *err);
void supervisor_give_notices(struct supervisor *supervisor);

/* Starts the clock for --timeout, unless a guest has yet to boot. */
void supervisor_start_clock(struct supervisor *supervisor);

/* Starts the clock, and returns what init is to do. */
struct init_config supervisor_init_config(struct supervisor *supervisor);

/* loop.c */

/* Waits `most_ms` at most, also for `other`, and attends to the sandbox. Returns false when that
 * has ended. */
bool supervisor_turn(struct supervisor *supervisor, struct pollfd *other, uint64_t most_ms);

/* Takes the message's descriptors, and begins to attend the sandbox. */
void supervisor_on_ready(struct supervisor *supervisor, const struct ready_message *ready);

/* Tells the user now. A minor thing is left out where it would disturb a program's screen. */
void supervisor_tell(struct supervisor *supervisor, const char *news, bool is_minor);

/* For a lasting sandbox, a flag goes through `hutch update`, and `hutch log` needs its name. */
const char *supervisor_adapt_advice(const struct supervisor *supervisor, struct pool *pool,
				    const char *text);

/* Asks all processes to end, and makes them after `grace_ms`. */
void supervisor_stop(struct supervisor *supervisor, uint64_t grace_ms);

/* Ends the run at once, since a guard has failed. */
void supervisor_abort(struct supervisor *supervisor, const struct error *err);

void supervisor_hold(struct supervisor *supervisor, bool holds);
void supervisor_note_timeout(struct supervisor *supervisor);

/* Measures now, and returns true if the sandbox must end. */
bool supervisor_check_disk(struct supervisor *supervisor);

/* ports.c */

/* Announces or publishes the new ones, if a look is due. */
void ports_watch(struct supervisor *supervisor);

/* Pairs of a port that listens or is published, and where it is published or "". */
struct strings ports_list(struct supervisor *supervisor, struct pool *pool);

/* suspend.c. Stops this process, or its whole job, until it is resumed. The sandbox must stand. */
void supervisor_stop_self(struct supervisor *supervisor, bool whole_job);

/* covers.c */

/* Starts the watcher, if a run has just begun. If that fails, the run is ended. */
void supervisor_start_watcher(struct supervisor *supervisor);
void supervisor_start_other_watcher(struct supervisor *supervisor, struct watcher_client *watcher);

/* Writes into the sandbox's scratch tmpfs. For `files`, see live_guards.h. */
int supervisor_write_files(const struct supervisor *supervisor, const struct strings *files,
			   struct error *err);

/* Deals with what has been left in the host's folders. `label` is for the record, or NULL.
 * watcher_client_wait() must follow. */
void supervisor_inspect(struct supervisor *supervisor, bool saw_sudo, enum watcher_request request,
			const char *label, struct result *result);
