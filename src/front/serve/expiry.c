#include "front/serve/expiry.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/console.h"
#include "base/fd.h"
#include "front/serve/lifecycle.h"

/* The folder's own lock is that of whoever may change the records. */
#define SERVER_LOCK "server.lock"
#define STAND_IN_TURN_MS 100
#define TAKE_OVER_TRIES 20
#define RETRY_MS 5000

struct search {
	bool (*is_wanted)(const struct sandbox *sandbox);
	json_t *ids;
};

struct job {
	struct server *server;
	struct sandbox sandbox;
};

static bool collect(const struct sandbox *sandbox, void *context)
{
	struct search *search = context;
	if (search->is_wanted(sandbox))
		json_array_append_new(search->ids, json_string(sandbox->id));
	return false;
}

static json_t *list(struct server *server, bool (*is_wanted)(const struct sandbox *sandbox))
{
	struct search search = { is_wanted, json_array() };
	registry_visit(&server->registry, collect, &search);
	return search.ids;
}

static bool is_running(const struct sandbox *sandbox)
{
	return sandbox->state == STATE_RUNNING;
}

static bool is_unclaimed(const struct sandbox *sandbox)
{
	return sandbox->state == STATE_UNCLAIMED;
}

static bool has_end(const struct sandbox *sandbox, void *unused)
{
	(void)unused;
	return is_running(sandbox) || (is_unclaimed(sandbox) && sandbox->end_ms > 0);
}

static bool is_due(const struct sandbox *sandbox)
{
	return has_end(sandbox, NULL) && sandbox->end_ms <= wall_clock_ms();
}

/* One that can't be paused is stopped, so that it doesn't run on. */
static int pause_or_remove(struct sandbox *sandbox, struct error *err)
{
	bool keeps_memory = !json_is_false(json_object_get(sandbox->config, "autoPauseMemory"));
	if (is_running(sandbox) && json_is_true(json_object_get(sandbox->config, "autoPause"))) {
		if ((keeps_memory && lifecycle_pause(sandbox, true, err) == 0) ||
		    lifecycle_pause(sandbox, false, err) == 0)
			return 0;
		if (err->kind != ERROR_NOT_FOUND)
			return err->code;
	}
	return lifecycle_remove(sandbox, err);
}

int expiry_apply(struct server *server, struct sandbox *sandbox, struct error *err)
{
	bool was_running = is_running(sandbox);
	if (!is_due(sandbox))
		return 0;
	int status = pause_or_remove(sandbox, err);
	server->expired += was_running && !is_running(sandbox);
	return status;
}

static void *expire_and_free(void *context)
{
	struct job *job = context;
	struct error err;
	if (expiry_apply(job->server, &job->sandbox, &err) < 0) {
		console_say(err.text);
		clock_sleep_ms(RETRY_MS);
	}
	sandbox_release(&job->sandbox);
	free(job);
	return NULL;
}

/* A removal can take seconds, and must not hold up the next. */
bool expiry_check(struct server *server)
{
	json_auto_t *due = list(server, is_due);
	for (size_t i = 0; i < json_array_size(due); i++) {
		struct job *job = calloc(1, sizeof(*job));
		if (!job ||
		    !registry_try_lock(&server->registry, json_string_value(json_array_get(due, i)),
				       &job->sandbox)) {
			free(job);
			continue;
		}
		job->server = server;
		if (thread_start(expire_and_free, job) < 0)
			expire_and_free(job);
	}
	return registry_visit(&server->registry, has_end, NULL);
}

static void remove_unclaimed(struct server *server)
{
	json_auto_t *ids = list(server, is_unclaimed);
	for (size_t i = 0; i < json_array_size(ids); i++) {
		AUTO_SANDBOX struct sandbox sandbox = { 0 };
		struct error err;
		if (registry_lock(&server->registry, json_string_value(json_array_get(ids, i)),
				  &sandbox) &&
		    lifecycle_remove(&sandbox, &err) < 0)
			console_say(err.text);
	}
}

void expiry_recover(struct server *server)
{
	remove_unclaimed(server);
	json_auto_t *ids = list(server, is_running);
	for (size_t i = 0; i < json_array_size(ids); i++) {
		AUTO_SANDBOX struct sandbox sandbox = { 0 };
		struct error err;
		if (registry_lock(&server->registry, json_string_value(json_array_get(ids, i)),
				  &sandbox) &&
		    !is_due(&sandbox) && lifecycle_start(server, &sandbox, &err) < 0)
			console_say(err.text);
	}
}

static bool is_wanted_no_more(int lock_fd)
{
	struct flock lock = { F_WRLCK };
	struct stat st;
	return fcntl(lock_fd, F_OFD_GETLK, &lock) < 0 || lock.l_type != F_UNLCK ||
	       fstat(lock_fd, &st) < 0 || st.st_nlink == 0;
}

static _Noreturn void stand_in(struct server *server, int folder_fd, int lifeline_fd)
{
	prctl(PR_SET_NAME, "hutch-expiry");
	setsid();
	nullify_streams(STDERR_FILENO);
	close_others((int[]){ folder_fd, lifeline_fd }, 2);
	while (read(lifeline_fd, &(char){ 0 }, 1) < 0 && errno == EINTR)
		continue;

	/* The server's own commands are being cancelled. The folder's lock has passed to us. */
	clock_sleep_ms(STAND_IN_TURN_MS);
	int lock_fd = open_exact(folder_fd, SERVER_LOCK, O_RDWR);
	if (is_wanted_no_more(lock_fd) ||
	    registry_open(&server->registry, folder_fd, &(struct error){ 0 }) < 0)
		_exit(EXIT_SUCCESS);
	remove_unclaimed(server);
	while (expiry_check(server)) {
		clock_sleep_ms(STAND_IN_TURN_MS);
		if (is_wanted_no_more(lock_fd))
			_exit(EXIT_SUCCESS);
	}
	_exit(EXIT_SUCCESS);
}

/* A server that has just been killed may take a moment to let go. */
static int lock_server(const struct server *server, int folder_fd, struct error *err)
{
	int fd = openat(folder_fd, SERVER_LOCK, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
	if (fd < 0)
		return fail(err, -errno, "create " SERVER_LOCK);
	for (int tries = 0; fcntl(fd, F_OFD_SETLK, &(struct flock){ F_WRLCK }) < 0;
	     clock_sleep_ms(10))
		if (++tries == TAKE_OVER_TRIES)
			return refuse_as(
				err, ERROR_BUSY,
				"a server for the node '%s' is running already. For a second one, give another --node",
				server->settings.node);
	return 0;
}

int expiry_take_over(struct server *server, int folder_fd, struct error *err)
{
	int lifeline[2];
	if (lock_server(server, folder_fd, err) < 0)
		return err->code;
	pid_t pid = flock(folder_fd, LOCK_EX) < 0 || pipe2(lifeline, O_CLOEXEC) < 0 ? -1 : fork();
	if (pid < 0)
		return fail(err, -errno, "start the process that ends sandboxes on time");
	if (pid == 0)
		stand_in(server, folder_fd, lifeline[0]);
	close(lifeline[0]);
	return 0;
}
