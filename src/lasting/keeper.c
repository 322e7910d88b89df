#include "lasting/keeper.h"

#include <sys/epoll.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "store/log.h"

/* While services run and no command does, their git config is carried over, and the log kept up. */
#define INSPECT_EVERY_MS 2000

/* Whoever reads the starter's output would wait for as long as we held it. */
static int leave_input_and_output(struct error *err)
{
	AUTO_CLOSE int null_fd = open_trusted(AT_FDCWD, "/dev/null", O_RDWR);
	if (null_fd < 0)
		return fail(err, null_fd, "open /dev/null");
	dup2(null_fd, STDIN_FILENO);
	dup2(null_fd, STDOUT_FILENO);
	return 0;
}

static bool has_relative_path(const struct policy *policy)
{
	return !policy->no_workspace || policy->grant_count > 0 || policy->hides.count > 0 ||
	       policy->env_files.count > 0 || policy->keeps.count > 0 || policy->protects.count > 0;
}

/* Another sandbox may have put a link in the folder's place. */
static int load_policy(struct keeper *keeper, struct error *err)
{
	struct layer *layer = keeper->layer;
	if (layer_lock(layer, 0, err) < 0 || layer_load(layer, err) < 0 ||
	    recipe_load(layer, &keeper->recipe, err) < 0 ||
	    recipe_parse(&keeper->recipe, &keeper->policy, err) < 0)
		return err->code;
	keeper->policy.name = keeper->policy.cow ? layer->name : NULL;
	AUTO_CLOSE int fd = open_exact(AT_FDCWD, keeper->recipe.folder, O_PATH | O_DIRECTORY);
	if (fd < 0 && !has_relative_path(&keeper->policy))
		return chdir("/");
	return fd < 0 || fchdir(fd) < 0
		       ? fail(err, fd < 0 ? fd : -errno, "enter %s, where the sandbox was created",
			      keeper->recipe.folder)
		       : 0;
}

static void hear_news(void *context, const char *text, bool is_minor)
{
	struct keeper *keeper = context;
	struct message news = message_new(MESSAGE_NEWS, is_minor);
	refuse(&news.error, "%s", text);
	if (!is_minor)
		findings_log_line(keeper, "notice", "%s", text);
	struct client *client;
	LIST_FOREACH(client, &keeper->clients, link)
	if (client->state == CLIENT_RUNNING)
		channel_send(client->caller.fd, &news);
}

static int stand_up(struct keeper *keeper, const struct run_request *request, struct error *err)
{
	struct supervisor *supervisor = &keeper->supervisor;
	supervisor->hear = hear_news;
	supervisor->context = keeper;
	if (supervisor_launch(supervisor, request, err) < 0)
		return err->code;
	while (!supervisor_is_up(supervisor) &&
	       supervisor_turn(supervisor, &(struct pollfd){ -1 }, UINT64_MAX))
		continue;
	return 0;
}

/* The first start finds the workspace, for `hutch ls` to show. */
static void note_start(struct keeper *keeper)
{
	const char *workspace = keeper->supervisor.plan.workspace;
	if (workspace && !keeper->recipe.workspace) {
		keeper->recipe.workspace = pool_string(&keeper->layer->pool, workspace);
		recipe_save(keeper->layer, &keeper->recipe, &(struct error){ 0 });
	}

	/* Each command takes two descriptors. Init has been started, so it keeps the user's limit.
	 */
	struct rlimit files = { 0 };
	if (getrlimit(RLIMIT_NOFILE, &files) == 0)
		setrlimit(RLIMIT_NOFILE, &(struct rlimit){ files.rlim_max, files.rlim_max });
	setsid();
	dup2(STDOUT_FILENO, STDERR_FILENO);
}

static uint64_t inspect_if_due(struct keeper *keeper)
{
	const struct supervisor *supervisor = &keeper->supervisor;
	if (keeper_is_quiet(keeper) || execs_are_running(keeper))
		return UINT64_MAX;
	if (supervisor_is_idle(supervisor)) {
		findings_collect(keeper, keeper->sudo_count != supervisor->sudo_count,
				 WATCHER_FINISH, NULL);
		keeper->sudo_count = supervisor->sudo_count;
		keeper->inspected_number = supervisor->idle_number;
	} else if (clock_now_ms() >= keeper->inspect_at_ms) {
		findings_collect(keeper, false, WATCHER_TELL, NULL);
		keeper->inspect_at_ms = clock_now_ms() + INSPECT_EVERY_MS;
	}
	return INSPECT_EVERY_MS;
}

static void serve(struct keeper *keeper)
{
	struct pollfd wait = { keeper->epoll_fd, POLLIN };
	for (uint64_t wait_ms = 0; supervisor_turn(&keeper->supervisor, &wait, wait_ms);) {
		inspect_if_due(keeper);
		if (wait.revents)
			clients_serve(keeper);
		wait_ms = min_u64(execs_attend_clock(keeper), inspect_if_due(keeper));
	}
	keeper->supervisor.is_inspected = keeper_is_quiet(keeper);
}

/* Returns the connection of a client that waits for the lock, or -1. */
static int dismiss_clients(struct keeper *keeper, struct result *result)
{
	int yield_fd = -1;
	bool must_stop = false;
	struct client *client;
	LIST_FOREACH(client, &keeper->clients, link)
	must_stop |= client->state == CLIENT_STOPPING;
	findings_log(keeper, result);
	findings_log_line(keeper, "stop", "%s", result->message ?: "stopped");
	findings_hand_over(keeper, result);
	while ((client = LIST_FIRST(&keeper->clients))) {
		if (client->state == CLIENT_RUNNING || client->state == CLIENT_SWEEPING)
			execs_cut_off(keeper, client, result);
		else if (client->state == CLIENT_STOPPING)
			client_tell_result(client, 0, result);
		else if (client->state == CLIENT_YIELDING && !must_stop && yield_fd < 0)
			yield_fd = take_fd(&client->caller.fd);
		client_free(client);
	}
	return yield_fd;
}

static int open_doors(struct keeper *keeper, struct error *err)
{
	struct run_label label = { keeper->layer->name,
				   keeper->recipe.workspace ?: keeper->recipe.folder,
				   "a lasting sandbox" };
	if ((keeper->log_fd = log_continue(keeper->layer->fd, &label, err)) < 0)
		return keeper->log_fd;
	keeper->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	if (keeper->epoll_fd < 0 || epoll_ctl(keeper->epoll_fd, EPOLL_CTL_ADD, keeper->listen_fd,
					      &(struct epoll_event){ EPOLLIN }) < 0)
		return fail(err, -errno, "watch the sandbox's socket");
	return 0;
}

/* From a start to the next stop. Takes `starter_fd` over, and returns what dismiss_clients() does.
 */
static int keep(struct keeper *keeper, int starter_fd, void (*notice)(const char *text))
{
	struct result result = { 0 };
	struct message answer = message_new(MESSAGE_FAILED, 0);
	int yield_fd = -1,
	    status = load_policy(keeper, &answer.error) ?: open_doors(keeper, &answer.error);
	if (status == 0) {
		struct run_request request = { &keeper->policy, .notice = notice,
					       .lasting = keeper->layer, .log_fd = keeper->log_fd };
		status = supervisor_begin(&keeper->supervisor, &request, &result, &answer.error)
				 ?: stand_up(keeper, &request, &answer.error);
		if (status == 0 && supervisor_is_up(&keeper->supervisor) && !result.message) {

			plan_note_layers(&keeper->supervisor.plan);
			note_start(keeper);
			keeper->inspected_number = keeper->supervisor.spec.has_guest ? -1 : 0;
			channel_tell(starter_fd, MESSAGE_READY, 0);
			close_fd(&starter_fd);
			serve(keeper);
		}
		supervisor_end(&keeper->supervisor, &request, status < 0 ? &answer.error : NULL);
		refuse(&answer.error, "%s", result.message ?: "the start was cancelled");
		if (layer_load(keeper->layer, &(struct error){ 0 }) == 0)
			layer_save(keeper->layer, &(struct error){ 0 });
		yield_fd = dismiss_clients(keeper, &result);
	}
	if (starter_fd >= 0)
		channel_send(starter_fd, &answer);
	close_fd(&starter_fd);
	result_free(&result);
	return yield_fd;
}

static void keeper_close(struct keeper *keeper)
{
	close_fd(&keeper->epoll_fd);
	close_fd(&keeper->log_fd);
	policy_free(&keeper->policy);
	result_free(&keeper->findings);
	pool_free(&keeper->pool);
}

void keeper_run(struct layer *layer, int starter_fd, void (*notice)(const char *text))
{
	/* Commands should not inherit what the starter happened to ignore. */
	for (int number = 1; number < NSIG; number++)
		signal(number, SIG_DFL);
	sigset_t none;
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	struct rlimit files = { 0 };
	getrlimit(RLIMIT_NOFILE, &files);

	struct message message = message_new(MESSAGE_FAILED, 0);
	AUTO_CLOSE int listen_fd =
		leave_input_and_output(&message.error) ?: control_listen(layer, &message.error);
	if (listen_fd < 0)
		channel_send(starter_fd, &message);
	while (listen_fd >= 0 && starter_fd >= 0) {
		struct keeper keeper = { layer, .listen_fd = listen_fd, .epoll_fd = -1,
					 .log_fd = -1 };
		starter_fd = keep(&keeper, starter_fd, notice);
		keeper_close(&keeper);
		setrlimit(RLIMIT_NOFILE, &files);
		message = message_new(MESSAGE_READY, 0);
		message.fds[0] = layer->fd;
		if (starter_fd >= 0 && channel_send(starter_fd, &message) == 0)
			channel_receive(starter_fd, &message);
	}
	unlinkat(layer->fd, CONTROL_SOCKET, 0);
}
