#include "lasting/server.h"

#include <malloc.h>
#include <sys/epoll.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "lasting/temp_files.h"
#include "store/log.h"

/* While services run and no command does, their git config is carried over, and the log kept up. */
#define INSPECT_EVERY_MS 2000

/* Whoever reads the starter's output would wait for as long as we held it. */
static int leave_input_and_output(struct error *err)
{
	int status = nullify_streams(STDOUT_FILENO);
	return status < 0 ? fail(err, status, "open /dev/null") : 0;
}

static bool has_relative_path(const struct policy *policy)
{
	return !policy->no_workspace || policy->grant_count > 0 || policy->hides.count > 0 ||
	       policy->env_files.count > 0 || policy->keeps.count > 0 || policy->protects.count > 0;
}

/* Another sandbox may have put a link in the folder's place. */
static int load_policy(struct server *server, struct error *err)
{
	struct layer *layer = server->layer;
	if (layer_lock(layer, 0, err) < 0 || layer_load(layer, err) < 0 ||
	    recipe_load(layer, &server->recipe, err) < 0 ||
	    recipe_parse(&server->recipe, &server->policy, err) < 0)
		return err->code;
	layer->skips_summary = false;
	control_mark_paused(layer, false);
	server->policy.name = server->policy.cow ? layer->name : NULL;
	AUTO_CLOSE int fd = open_exact(AT_FDCWD, server->recipe.folder, O_PATH | O_DIRECTORY);
	if (fd < 0 && !has_relative_path(&server->policy))
		return chdir("/");
	if (fd < 0 || fchdir(fd) < 0)
		return fail(err, fd < 0 ? fd : -errno, "enter %s, where the sandbox was created",
			    server->recipe.folder);
	return 0;
}

static void forward(const struct server *server, enum server_message_kind kind, const char *text,
		    bool is_minor)
{
	if (!is_minor && text[0])
		findings_log_line(server, "notice", "%s", text);
	struct client *client;
	LIST_FOREACH(client, &server->clients, link)
	if (client->state == CLIENT_RUNNING)
		client_tell(client, kind, text, is_minor);
}

static void forward_notice(void *context, const char *text, bool is_minor)
{
	forward(context, FROM_SERVER_NOTICE, text, is_minor);
}

static void forward_question(void *context, const char *text)
{
	forward(context, FROM_SERVER_QUESTION, text ?: "", false);
}

static int launch(struct server *server, struct error *err)
{
	struct supervisor *supervisor = &server->supervisor;
	supervisor->lasting.tell = forward_notice;
	supervisor->lasting.ask = forward_question;
	supervisor->lasting.context = server;
	if (supervisor_launch(supervisor, err) < 0)
		return err->code;
	while (!supervisor_is_up(supervisor) &&
	       supervisor_turn(supervisor, &(struct pollfd){ -1 }, UINT64_MAX))
		continue;
	return 0;
}

/* The first start finds the workspace, for `hutch ls` to show. */
static void note_start(struct server *server)
{
	const char *workspace = server->supervisor.plan->workspace;
	if (workspace && !server->recipe.workspace) {
		server->recipe.workspace = pool_string(&server->layer->pool, workspace);
		recipe_save(server->layer, &server->recipe, &(struct error){ 0 });
	}

	/* Each command takes two descriptors. Init has been started, so it keeps the user's limit.
	 */
	struct rlimit files = { 0 };
	if (getrlimit(RLIMIT_NOFILE, &files) == 0)
		setrlimit(RLIMIT_NOFILE, &(struct rlimit){ files.rlim_max, files.rlim_max });
	setsid();
	dup2(STDOUT_FILENO, STDERR_FILENO);
}

/* What the last start has left for this one. */
static void take_over(struct server *server)
{
	struct error err;
	if (server->temp_fd >= 0 &&
	    temp_files_bring(server->temp_fd, &server->supervisor, &err) < 0)
		result_note(&server->findings,
			    "not all temporary files have outlasted a snapshot: %s", err.text);
	close_fd(&server->temp_fd);
	lending_admit_callers(server, true);
}

static uint64_t inspect_if_due(struct server *server)
{
	const struct supervisor *supervisor = &server->supervisor;
	if (server_is_quiet(server) || execs_are_running(server))
		return UINT64_MAX;
	if (supervisor_is_idle(supervisor)) {
		findings_collect(server, server->sudo_count != supervisor->sudo_count,
				 WATCHER_FINISH, NULL);
		server->sudo_count = supervisor->sudo_count;
		server->inspected_number = supervisor->lasting.idle_number;
	} else if (clock_now_ms() >= server->inspect_at_ms) {
		findings_collect(server, false, WATCHER_TELL, NULL);
		server->inspect_at_ms = clock_now_ms() + INSPECT_EVERY_MS;
	}
	return INSPECT_EVERY_MS;
}

static void serve(struct server *server)
{
	struct pollfd wait = { server->epoll_fd, POLLIN };
	for (uint64_t wait_ms = 0; supervisor_turn(&server->supervisor, &wait, wait_ms);) {
		inspect_if_due(server);
		if (wait.revents)
			clients_serve(server);
		wait_ms = min_u64(execs_check_deadlines(server), inspect_if_due(server));
		wait_ms = min_u64(wait_ms, lending_check(server));
		wait_ms = min_u64(wait_ms, pause_check(server));
	}
	server->supervisor.lasting.is_inspected = server_is_quiet(server);
}

/* Returns the connection of a client that waits for the lock, or -1. New ones stay, for the next
 * start. */
static int disconnect_clients(struct server *server, struct result *result)
{
	int yield_fd = -1;
	bool must_stop = false;
	struct client *client;
	LIST_FOREACH(client, &server->clients, link)
	must_stop |= client->state == CLIENT_STOPPING;
	findings_log(server, result);
	findings_log_line(server, "stop", "%s", result->message ?: "stopped");
	findings_move(server, result);
	struct error stopped;
	refuse_as(&stopped, ERROR_STOPPED, "the sandbox '%s' is stopping", server->layer->name);
	for (struct client *next = LIST_FIRST(&server->clients); (client = next);) {
		next = LIST_NEXT(client, link);
		if (client->state == CLIENT_NEW)
			continue;
		if (client->state == CLIENT_RUNNING || client->state == CLIENT_KILLING)
			execs_cut_off(server, client, result);
		else if (client->state == CLIENT_STOPPING)
			client_send_result(client, 0, result);
		else if (client->state == CLIENT_YIELDING && !must_stop && yield_fd < 0)
			yield_fd = take_fd(&client->caller.fd);
		else if (client->state == CLIENT_YIELDING || client->state == CLIENT_DRAINING)
			client_refuse(client, &stopped);
		client_free(client);
	}
	return yield_fd;
}

static int open_log_and_epoll(struct server *server, struct error *err)
{
	struct run_label label = { server->layer->name,
				   server->recipe.workspace ?: server->recipe.folder,
				   "a lasting sandbox" };
	if ((server->log_fd = log_continue(server->layer->fd, &label, err)) < 0)
		return server->log_fd;
	server->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	if (server->epoll_fd < 0 || epoll_ctl(server->epoll_fd, EPOLL_CTL_ADD, server->listen_fd,
					      &(struct epoll_event){ EPOLLIN }) < 0)
		return fail(err, -errno, "watch the sandbox's socket");
	return 0;
}

/* From a start to the next stop. Takes `starter_fd` over, and returns what disconnect_clients()
 * does.
 */
static int run_until_stopped(struct server *server, int starter_fd,
			     void (*notice)(const char *text))
{
	struct result result = { 0 };
	struct error err;
	int yield_fd = -1, status = load_policy(server, &err) ?: open_log_and_epoll(server, &err);
	if (status == 0) {
		struct run_request request = { &server->policy, .notice = notice,
					       .name = server->layer->name,
					       .lasting = server->layer, .log_fd = server->log_fd };
		status = supervisor_begin(&server->supervisor, &request, &result, &err)
				 ?: launch(server, &err);
		if (status == 0 && supervisor_is_up(&server->supervisor) && !result.message) {
			note_start(server);
			take_over(server);
			server->inspected_number = server->supervisor.spec.has_guest ? -1 : 0;
			server_send(starter_fd, (struct server_message){ FROM_SERVER_DONE });
			close_fd(&starter_fd);
			malloc_trim(0); /* most of its life may be idle */
			serve(server);
		}
		supervisor_end(&server->supervisor, status < 0 ? &err : NULL);
		refuse_as(&err, result.error_kind, "%s",
			  result.message ?: "the start was cancelled");
		if (layer_load(server->layer, &(struct error){ 0 }) == 0)
			layer_save(server->layer, &(struct error){ 0 });
		yield_fd = disconnect_clients(server, &result);
	}
	if (starter_fd >= 0)
		server_send(starter_fd,
			    (struct server_message){ FROM_SERVER_FAILED, .failed = { err } });
	close_fd(&starter_fd);
	result_free(&result);
	return yield_fd;
}

static void server_close(struct server *server)
{
	close_fd(&server->epoll_fd);
	close_fd(&server->log_fd);
	policy_free(&server->policy);
	renewal_pools_free(&server->renewals);
	result_free(&server->findings);
	pool_free(&server->pool);
}

void server_run(struct layer *layer, int starter_fd, void (*notice)(const char *text))
{
	/* Commands should not inherit what the starter happened to ignore. */
	for (int number = 1; number < NSIG; number++)
		signal(number, SIG_DFL);
	sigset_t none;
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	struct rlimit files = { 0 };
	getrlimit(RLIMIT_NOFILE, &files);

	struct error err;
	AUTO_CLOSE int listen_fd = leave_input_and_output(&err) ?: control_listen(layer, &err);
	if (listen_fd < 0)
		server_send(starter_fd,
			    (struct server_message){ FROM_SERVER_FAILED, .failed = { err } });
	struct server server = { .temp_fd = -1 };
	while (listen_fd >= 0 && starter_fd >= 0) {
		server = (struct server){
			layer,        .listen_fd = listen_fd,    .epoll_fd = -1,
			.log_fd = -1, .clients = server.clients, .temp_fd = server.temp_fd
		};
		starter_fd = run_until_stopped(&server, starter_fd, notice);
		server_close(&server);
		setrlimit(RLIMIT_NOFILE, &files);
		struct server_message message = { FROM_SERVER_LOCK, .lock = { layer->fd } };
		if (starter_fd >= 0 && server_send(starter_fd, message) == 0)
			server_receive(starter_fd, SERVER_HAS_REQUEST, &message);
	}
	unlinkat(layer->fd, CONTROL_SOCKET, 0);
	close_fd(&server.temp_fd);
	while (LIST_FIRST(&server.clients))
		client_free(LIST_FIRST(&server.clients));
}
