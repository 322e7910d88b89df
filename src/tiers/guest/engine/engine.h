/*
 * The engine takes init's place once the process tier stands, and answers the supervisor as init
 * would. It starts QEMU or runsc, and has the guest's agent run the commands. It believes the guest
 * only in what a command could decide anyway. Private to src/engine.
 */
#pragma once

#include <sys/queue.h>

#include "init/exec.h"
#include "tiers/guest/config.h"
#include "tiers/guest/engine/children.h"
#include "tiers/guest/engine/freezer.h"
#include "tiers/guest/ports.h"

/* A command, from its start until all that it started has ended. */
struct job {
	LIST_ENTRY(job) link;
	uint32_t number;
	int channel_fd;  /* to the server or the supervisor, until it has the exit status */
	int sweep_fd;    /* where the server waits for the job's end; or -1 */
	int master_fd;   /* of its pty, until it has started */
	int terminal_fd; /* the other side */
	bool has_started, has_exited, is_gone, is_swept;
	uint64_t swept_ticks;
	int exec_error, status;
	struct exec_usage usage;
};

struct engine {
	struct pool pool;
	struct guest_config config;
	int channel_fd;
	struct link link;
	struct children children;
	struct freezer freezer;
	struct ports ports;
	LIST_HEAD(, job) jobs;
	int last_number;
	bool is_up, is_paused, is_frozen, is_ending, has_daemon;
	uint32_t memory_kills, refused_tasks;
	bool has_news; /* of those two */
	uint64_t silent_ticks;
	uint64_t deadline_ms;
	bool is_over;
	int status; /* then: the command's wait status */
};

#define ENGINE_TICK_MS 100

/* frames.c. A link's handler. */
int engine_on_frame(void *context, const struct frame *frame, struct error *err);

/* Tells the supervisor what the guest's own limits have done. */
void engine_tell_counters(struct engine *engine);

/* Whether the supervisor's channel has room to spare for news that the guest can repeat at will. */
bool engine_may_repeat(int channel_fd);

void engine_ping(struct engine *engine);

/* jobs.c */
struct job *jobs_find(const struct engine *engine, uint32_t number);
void jobs_start(struct engine *engine, struct exec_message *request);
void jobs_sweep(struct engine *engine, struct end_exec_message *request);

/* Acts on a message for one command. */
void job_handle(struct engine *engine, struct job *job, const struct init_message *message);

/* For a job whose channel is ready. */
void job_listen(struct engine *engine, struct job *job);

/* Reports and forgets those that are done. When none is left, it freezes the guest. */
void jobs_settle(struct engine *engine);

int jobs_tick(struct engine *engine, struct error *err);
void job_free(struct engine *engine, struct job *job);

/* engine.c */

/* Starts the children, and gives the link its descriptors. */
typedef int engine_start_fn(struct engine *engine, const struct engine_config_message *files,
			    struct error *err);

/* The whole of a tier's engine program. Outside any sandbox it calls `prepare`, which may be NULL.
 */
_Noreturn void engine_main(engine_start_fn *start, engine_start_fn *prepare);
