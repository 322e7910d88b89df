#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/program.h"
#include "init/command.h"
#include "tiers/guest/engine/engine.h"

#define PING_TICKS 5
#define SEED_BYTES 64
#define LAST_WORDS_MS 500 /* between a link's closing and the exit that caused it */

enum wait_slot {
	WAIT_CHANNEL,
	WAIT_CHILDREN,
	WAIT_LOG,
	WAIT_PORTS,
	WAIT_MAX = WAIT_PORTS + 2 * NETWORK_PORTS_MAX + 2 * EXECS_MAX,
};

static int read_config(struct pool *pool, int lists_fd, struct guest_config *config,
		       struct error *err)
{
	AUTO_TEXT struct text lists = { 0 };
	int status = read_all(lists_fd, LISTS_BYTES_MAX, &lists);
	if (status == 0 && !guest_config_unpack(pool, &lists, config))
		status = -EPROTO;
	return status < 0
		       ? fail(err, status, "hear from hutch. The engine may be of another version")
		       : 0;
}

static int configure_guest(struct engine *engine, struct error *err)
{
	char seed[SEED_BYTES];
	if (getrandom(seed, sizeof(seed), 0) != sizeof(seed))
		return fail(err, -errno, "get random bytes for the guest");
	AUTO_TEXT struct text lists = { 0 };
	guest_config_pack(&engine->config, &lists);
	link_send_lists(&engine->link, &lists);
	link_send(&engine->link, (struct frame){ FRAME_CONFIG, 0, 0, seed, sizeof(seed) });
	return 0;
}

static void signal_all(struct engine *engine, int signal)
{
	if (signal == SIGKILL || (signal == SIGTERM && !engine->is_up)) {
		engine->is_over = true;
		engine->status = SIGKILL;
		return;
	}
	if (signal == SIGSTOP || signal == SIGCONT)
		engine->is_paused = signal == SIGSTOP;
	if (signal == SIGTERM) {
		engine->is_ending = true;
		engine->is_frozen = false;
	}
	if (engine->is_paused || engine->is_frozen)
		freezer_hold(&engine->freezer);
	else
		freezer_release(&engine->freezer);

	/* After Ctrl-Z, the command has stopped by itself. */
	if (signal != SIGSTOP && !engine->is_frozen)
		link_send(&engine->link, (struct frame){ FRAME_SIGNAL_ALL, 0, (uint32_t)signal });
}

static int handle(struct engine *engine, struct error *err)
{
	struct init_message message;
	int status = init_receive(engine->channel_fd,
				  INIT_SERVES_EXECS | INIT_RUNS_COMMAND | ENGINE_AWAITS_CONFIG,
				  &message);
	if (status < 0)
		return status == -EMFILE ? 0 : fail(err, status, "hear from the supervisor");
	AUTO_POOL struct pool pool = { 0 };
	struct guest_config newer = { 0 };
	if (message.kind == TO_INIT_EXEC)
		jobs_start(engine, &message.exec);
	else if (message.kind == TO_INIT_END_EXEC)
		jobs_sweep(engine, &message.end_exec);
	else if (message.kind == TO_INIT_SIGNAL_ALL)
		signal_all(engine, message.signal.number);
	else if (message.kind == TO_ENGINE_CONFIG)
		status =
			read_config(&pool, message.engine_config.lists_fd, &newer, err)
				?: ports_listen(&engine->ports, &newer.lists[GUEST_PUBLISHED], err);
	else if (!LIST_EMPTY(&engine->jobs))
		job_handle(engine, LIST_FIRST(&engine->jobs), &message);
	init_close_fds(&message);
	return status;
}

/* Time in which the guest could not run is not counted. */
static int tick(struct engine *engine, struct error *err)
{
	uint64_t timeout_s = engine->config.numbers[GUEST_TIMEOUT_S];
	if (engine->deadline_ms > 0 && clock_now_ms() >= engine->deadline_ms)
		signal_all(engine, SIGKILL);
	if (engine->is_paused || engine->is_frozen) {
		freezer_hold(&engine->freezer);
		return 0;
	}
	engine_tell_counters(engine);
	if (++engine->silent_ticks % PING_TICKS == 0)
		engine_ping(engine);
	if (engine->silent_ticks <= timeout_s * 1000 / ENGINE_TICK_MS)
		return jobs_tick(engine, err);
	refuse(err, "the guest has hung: it did not answer for %u seconds", (unsigned)timeout_s);
	return children_explain(&engine->children, err);
}

static int turn(struct engine *engine, int children_fd, int wait_ms, struct error *err)
{
	struct pollfd waits[WAIT_MAX];
	struct job *job, *listening[WAIT_MAX];
	waits[WAIT_CHANNEL] = (struct pollfd){ engine->channel_fd, POLLIN };
	waits[WAIT_CHILDREN] = (struct pollfd){ children_fd, POLLIN };
	waits[WAIT_LOG] = (struct pollfd){ engine->children.log_ends[0], POLLIN };
	size_t count = WAIT_PORTS, first_job = WAIT_PORTS + engine->ports.count;
	for (size_t i = 0; i < engine->ports.count; i++)
		waits[count++] = (struct pollfd){ engine->ports.items[i].fd, POLLIN };
	LIST_FOREACH(job, &engine->jobs, link)
	if (engine->config.numbers[GUEST_IS_LASTING] && job->channel_fd >= 0 && count < WAIT_MAX) {
		listening[count] = job;
		waits[count++] = (struct pollfd){ job->channel_fd, POLLIN };
	}

	int status = link_turn(&engine->link, waits, count, wait_ms, err);
	if (status == -EPIPE && children_check(&engine->children, LAST_WORDS_MS, err) < 0)
		return err->code;
	if (status < 0)
		return status;
	for (size_t i = WAIT_PORTS; i < count; i++)
		if (waits[i].revents && i < first_job)
			ports_accept(&engine->ports, i - WAIT_PORTS,
				     engine->is_frozen ? NULL : &engine->link, 0);
		else if (waits[i].revents && listening[i]->channel_fd >= 0)
			job_listen(engine, listening[i]);
	if (waits[WAIT_LOG].revents)
		children_read_log(&engine->children);
	if (waits[WAIT_CHANNEL].revents && handle(engine, err) < 0)
		return err->code;
	jobs_settle(engine);
	char news[KIB];
	return waits[WAIT_CHILDREN].revents && read(children_fd, news, sizeof(news)) > 0 &&
			       !engine->is_over
		       ? children_check(&engine->children, 0, err)
		       : 0;
}

static int serve(struct engine *engine, engine_start_fn *start, struct init_message *first,
		 struct error *err)
{
	AUTO_CLOSE int children_fd = command_watch_children(err);
	if (children_fd < 0 ||
	    ports_listen(&engine->ports, &engine->config.lists[GUEST_PUBLISHED], err) < 0 ||
	    start(engine, &first->engine_config, err) < 0 || configure_guest(engine, err) < 0)
		return err->code;
	init_close_fds(first);
	for (uint64_t tick_ms = clock_now_ms(); !engine->is_over;) {
		if (turn(engine, children_fd, (int)excess(tick_ms, clock_now_ms()), err) < 0)
			return err->code;
		if (clock_now_ms() < tick_ms)
			continue;
		tick_ms = clock_now_ms() + ENGINE_TICK_MS;
		if (tick(engine, err) < 0)
			return err->code;
	}
	return 0;
}

/* A file server holds a descriptor for each file that the guest knows of. */
static int settle_in(struct engine *engine, struct error *err)
{
	sigset_t all;
	sigfillset(&all);
	struct rlimit files = { 0 };
	int status = nullify_streams(IS_SANITIZED ? STDOUT_FILENO : STDERR_FILENO);
	if (status < 0 || prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) < 0 ||
	    sigprocmask(SIG_SETMASK, &all, NULL) < 0 ||
	    fcntl(engine->channel_fd, F_SETFD, FD_CLOEXEC) < 0 ||
	    getrlimit(RLIMIT_NOFILE, &files) < 0 ||
	    setrlimit(RLIMIT_NOFILE, &(struct rlimit){ files.rlim_max, files.rlim_max }) < 0)
		return fail(err, status ?: -errno, "start the engine");
	return children_open(&engine->children, err);
}

static void end_children(const struct engine *engine)
{
	for (size_t i = 0; getpid() != 1 && i < engine->children.count; i++)
		kill(engine->children.items[i].pid, SIGKILL);
	if (getpid() != 1)
		return;
	kill(-1, SIGKILL);
	while (waitpid(-1, NULL, __WALL) > 0)
		continue;
}

/* Only as a sandbox's first process does it serve that sandbox. */
void engine_main(engine_start_fn *start, engine_start_fn *prepare)
{
	struct engine engine = { .channel_fd = PROGRAM_PASSED_FD };
	engine.link = (struct link){ -1, -1, engine_on_frame, &engine };
	struct init_message first;
	if ((getpid() != 1 && !prepare) ||
	    init_receive(engine.channel_fd, ENGINE_AWAITS_CONFIG, &first) < 0) {
		fputs("only hutch can start this program\n", stderr);
		exit(EXIT_FAILURE);
	}

	struct error err;
	int status = settle_in(&engine, &err)
			     ?: read_config(&engine.pool, first.engine_config.lists_fd,
					    &engine.config, &err);
	if (status == 0)
		status = getpid() == 1 ? serve(&engine, start, &first, &err)
				       : prepare(&engine, &first.engine_config, &err);
	engine_tell_counters(&engine);
	end_children(&engine);
	if (status < 0)
		init_send(
			engine.channel_fd,
			(struct init_message){ FROM_INIT_FAILED, .failed = { err, engine.is_up } });
	else
		init_send(engine.channel_fd,
			  (struct init_message){ FROM_INIT_EXITED, .exited = { engine.status } });
	_exit(EXIT_SUCCESS);
}
