#include "supervisor/watcher_client.h"

#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/lists.h"
#include "plan/update.h"
#include "supervisor/scratch.h"
#include "supervisor/supervisor.h"
#include "supervisor/write_back.h"
#include "workspace/answers.h"
#include "workspace/covers.h"

#define LABEL_BYTES_MAX 300
#define KEPT_FDS_MAX (POLICY_GRANTS_MAX + 8)

struct workspace *watching_open(struct watching *watching)
{
	watching->workspace.survey.is_cancelled = signals_ask_to_end;
	return &watching->workspace;
}

const char *watching_label(struct pool *pool, const struct strings *command)
{
	AUTO_TEXT struct text line = { 0 };
	for (size_t i = 0; i < command->count && line.size < LABEL_BYTES_MAX; i++)
		text_printf(&line, "%s%.*s", i > 0 ? " " : "", LABEL_BYTES_MAX, command->items[i]);
	return pool_text(pool, &line);
}

void watching_drop(struct watching *watching)
{
	watching->has_run &= watching->workspace.run.fd < 0;
	run_remove(&watching->workspace.run, &watching->workspace.survey.store);
	workspace_close(&watching->workspace);
}

static void add_findings(const struct strings *parts, struct result *result)
{
	for (size_t i = 0; i + FINDING_PARTS <= parts->count; i += FINDING_PARTS)
		result_deny(result, pool_string(&result->pool, parts->items[i]),
			    parts->items[i + 1], "%s", parts->items[i + 2]);
}

static void note_earlier(struct findings *findings, struct pool *pool, struct strings *notes)
{
	for (size_t i = 0; i + FINDING_PARTS <= findings->parts.count; i += FINDING_PARTS)
		strings_add(
			pool, notes,
			pool_printf(pool, "from an earlier run: %s", findings->parts.items[i + 2]));
	findings_free(findings);
}

void watching_take_findings(struct watching *watching, struct result *result)
{
	note_earlier(&watching->workspace.findings, &result->pool, &result->notes);
}

int watching_begin_command(struct supervisor *supervisor, struct error *err)
{
	struct watching *watching = &supervisor->watching;
	struct workspace *workspace = &watching->workspace;
	const struct store *store = &workspace->survey.store;
	if (store->fd < 0 || watching->has_run) {
		watching_drop(watching);
		return 0;
	}
	pool_free(&watching->pool);
	watching->state_folder = pool_string(&watching->pool, store->state_folder);
	watching->top = pool_string(&watching->pool, store->top);
	watching->started_ns = clock_coarse_ns();
	run_add(&workspace->run, RUN_LABEL,
		supervisor->plan.lasting_folder
			? pool_printf(&watching->pool, "what went on in the sandbox '%s'",
				      supervisor->brokers.label.name)
			: watching_label(&watching->pool, &supervisor->plan.command));
	if (pool_check(&watching->pool, err) < 0 || workspace_begin(workspace, err) < 0)
		return err->code;
	watching->has_run = true;
	return 0;
}

int watching_begin(struct supervisor *supervisor, struct error *err)
{
	struct plan *plan = &supervisor->plan;
	note_earlier(&supervisor->watching.workspace.findings, &plan->pool, &plan->notices);
	if (!plan->lasting_folder || supervisor->spec.has_guest)
		return watching_begin_command(supervisor, err);
	watching_drop(&supervisor->watching);
	return 0;
}

static struct write_counts count_writes(const void *processes)
{
	struct processes_writes writes = { 0 };
	processes_writes(processes, &writes);
	return (struct write_counts){ writes.bytes, writes.page_bytes + writes.hidden_work };
}

/* It holds nothing that anyone waits on, such as a pipe or a layer's lock. */
_Noreturn static void become_watcher(struct supervisor *supervisor, int channel_fd)
{
	struct workspace *workspace = &supervisor->watching.workspace;
	const struct watcher_orders config = {
		channel_fd,
		supervisor->bare.outer_reaper_pidfd >= 0 ? supervisor->bare.outer_reaper_pidfd
							 : supervisor->init.pidfd,
		supervisor->watching.started_ns,
		supervisor->plan.policy->tier != TIER_LANDLOCK,
		count_writes,
		&supervisor->monitor.processes,
		&supervisor->monitor.processes.proc_fd,
	};
	int kept[KEPT_FDS_MAX] = { channel_fd, config.sandbox_pidfd,
				   supervisor->monitor.processes.proc_fd,
				   workspace->survey.store.fd, workspace->run.fd };
	size_t count = 5;
	for (const struct manifest_root *root = workspace->survey.manifest.roots; root;
	     root = root->next)
		kept[count++] = root->fd;
	setsid();
	prctl(PR_SET_NAME, "workspace-watch", 0, 0, 0);
	int null_fd = open_trusted(AT_FDCWD, "/dev/null", O_RDWR),
	    status = null_fd < 0 ? null_fd : 0;
	for (int fd = 0; status == 0 && fd <= STDERR_FILENO; fd++)
		status = dup2(null_fd, fd) < 0 ? -errno : 0;
	if (status == 0 && chdir("/") < 0)
		status = -errno;
	status = status ?: close_others(kept, count);
	struct message failed = message_new(MESSAGE_FAILED, 0);
	if (status == 0)
		watcher_run(workspace, &config);
	else if (fail(&failed.error, status, "start the workspace's watcher"))
		channel_send(channel_fd, &failed);
	_exit(0);
}

static void reap(struct watching *watching)
{
	close_fd(&watching->channel_fd);
	while (watching->pid > 0 && waitpid(watching->pid, NULL, 0) < 0 && errno == EINTR)
		continue;
	watching->pid = 0;
}

void watching_start(struct supervisor *supervisor)
{
	struct watching *watching = &supervisor->watching;
	int ends[2] = { -1, -1 };
	if (watching->workspace.run.fd < 0)
		return;
	reap(watching);
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) == 0 &&
	    (watching->pid = fork()) == 0)
		become_watcher(supervisor, ends[1]);
	if (watching->pid <= 0) {
		struct error err;
		fail(&err, -errno, "watch the workspace");
		supervisor_abort(supervisor, &err);
		close_fd(&ends[0]);
	}
	close_fd(&ends[1]);
	watching->channel_fd = ends[0];

	/* Freeing memory would copy its pages, which the watcher shares, just as the command
	 * starts. */
	close_fd(&watching->workspace.run.fd);
	if (supervisor->plan.lasting_folder)
		workspace_close(&watching->workspace);
}

void watching_lend_proc(const struct watching *watching, int proc_fd)
{
	struct message message = message_new(MESSAGE_READY, 0);
	message.fds[0] = proc_fd;
	if (watching->channel_fd >= 0)
		channel_send(watching->channel_fd, &message);
}

static int lay_cover(struct supervisor *supervisor, struct guard guard, struct error *err)
{
	struct plan *plan = &supervisor->plan;
	AUTO_POOL struct pool pool = { 0 };
	AUTO_TEXT struct text answers = { 0 };
	bool is_answers = guard.kind == STEP_REDIRECT && !guard.text;
	if (is_answers && read_exact(AT_FDCWD, guard.path, ANSWERS_BYTES_MAX, &answers) < 0)
		return 0;
	guard.text = is_answers ? text_string(&answers) : guard.text;

	struct strings files = { 0 };
	size_t count = plan->layout.count;
	plan_add_late_guard(plan, guard, &pool, &files);
	if (plan->layout.count == count)
		return pool_check(&plan->pool, err);
	if (plan->layout.count > PLAN_STEPS_MAX)
		return refuse(err, "more than %d paths would be hidden or protected",
			      PLAN_STEPS_MAX);

	/* With its private space full, the sandbox only has a stale guide. */
	scratch_write_files(supervisor, &files, err);
	if (pool_check(&plan->pool, err) < 0 || watch_extend(&supervisor->watch, count, err) < 0)
		return err->code;
	if (is_answers && answers_leave_placeholder(guard.path) == 0)
		plan->privates[plan->private_count - 1].shown = "";
	return 0;
}

static int on_cover(struct supervisor *supervisor, const struct message *message, struct error *err)
{
	AUTO_POOL struct pool pool = { 0 };
	struct strings parts[COVER_PART_COUNT] = { 0 };
	int status = lists_read(&pool, message->fds[0], parts, COVER_PART_COUNT);
	if (status < 0)
		return fail(err, status, "hear from the workspace's watcher");
	struct guard guard = { (enum step_kind)message->value, strings_first(&parts[COVER_PATH]),
			       strings_first(&parts[COVER_ORIGIN]),
			       strings_first(&parts[COVER_TEXT]) };
	if (!guard.path || !guard.origin)
		return fail(err, -EPROTO, "hear from the workspace's watcher");
	if (supervisor->ending.has_status || !supervisor->watch.plan)
		return 0;
	if (supervisor->plan.policy->tier != TIER_LANDLOCK)
		return lay_cover(supervisor, guard, err);
	if (guard.kind < STEP_BLANK || same(guard.origin, COVER_SOCKET_ORIGIN))
		return 0;
	return refuse(err, "--isolation landlock can't hide %s (%s), which was saved meanwhile",
		      guard.path, guard.origin);
}

/* Returns false if no more will come. An answer is left in `message`. */
static bool hear(struct supervisor *supervisor, struct message *message)
{
	struct watching *watching = &supervisor->watching;
	struct error err;
	*message = message_new(MESSAGE_FAILED, 0);
	if (channel_receive(watching->channel_fd, message) < 0) {
		*message = message_new(MESSAGE_FAILED, 0);
		refuse(&message->error, "the workspace's watcher has gone");
	}
	if (message->kind == MESSAGE_NEWS)
		supervisor_tell(supervisor, message->error.text, false);
	if (message->kind == MESSAGE_COVER && on_cover(supervisor, message, &err) < 0)
		supervisor_abort(supervisor, &err);
	if (message->kind != MESSAGE_FINISHED)
		message_close_fds(message);
	if (message->kind != MESSAGE_FAILED)
		return true;
	if (watching->has_run)
		supervisor_abort(supervisor, &message->error);
	close_fd(&watching->channel_fd);
	if (!watching->has_run)
		reap(watching);
	return false;
}

static void take_answer(struct message *answer, struct result *result)
{
	AUTO_POOL struct pool pool = { 0 };
	struct strings parts = { 0 };
	if (answer->fds[0] >= 0 && lists_read(&pool, answer->fds[0], &parts, 1) < 0)
		result_deny(result, "reported", "",
			    "some findings were lost. To see what is set aside: hutch accept");
	add_findings(&parts, result);
	result->changed_files += (size_t)answer->value;
	message_close_fds(answer);
}

void watching_hear(struct supervisor *supervisor)
{
	hear(supervisor, &(struct message){ 0 });
}

/* With no watcher and no process left, the run is one that is over, as any later process would see.
 */
static void finish_alone(struct supervisor *supervisor, struct result *result)
{
	struct watching *watching = &supervisor->watching;
	struct workspace *workspace = &watching->workspace;
	struct error err;
	reap(watching);
	workspace_close(workspace);
	workspace->survey.opens_up = true;
	if (workspace_find(workspace, watching->state_folder, watching->top, &err) < 0 ||
	    workspace_checkpoint(workspace, OTHERS_JUDGE, &err) < 0)
		result_deny(
			result, "reported", watching->top,
			"%s has not been checked after the run: %s. Look it over before you run git or an editor there",
			watching->top, err.text);
	add_findings(&workspace->findings.parts, result);
	workspace_close(workspace);
}

void watching_ask(struct supervisor *supervisor, enum watcher_request request, const char *label)
{
	struct watching *watching = &supervisor->watching;
	struct message message = message_new(MESSAGE_REPORT, (int)request);
	snprintf(message.error.text, sizeof(message.error.text), "%s", label ?: "");
	watching->is_asked = watching->has_run;
	watching->is_asked_to_finish = request == WATCHER_FINISH;
	int status = watching->has_run && watching->channel_fd >= 0
			     ? channel_send(watching->channel_fd, &message)
			     : 0;
	if (status == 0 || status == -EPIPE)
		return;

	/* It then finishes by itself, once the sandbox has gone. */
	fail(&message.error, status, "reach the workspace's watcher");
	supervisor_abort(supervisor, &message.error);
	close_fd(&watching->channel_fd);
}

void watching_wait(struct supervisor *supervisor, struct result *result)
{
	struct watching *watching = &supervisor->watching;
	struct message message = message_new(MESSAGE_FAILED, 0);
	if (!watching->is_asked)
		return;
	watching->is_asked = false;
	while (watching->channel_fd >= 0 && hear(supervisor, &message) &&
	       message.kind != MESSAGE_FINISHED)
		continue;
	if (message.kind == MESSAGE_FINISHED)
		take_answer(&message, result);
	else if (watching->is_asked_to_finish)
		finish_alone(supervisor, result);
	watching->has_run = !watching->is_asked_to_finish;
}

void watching_write_back(struct supervisor *supervisor, struct result *result)
{
	struct plan *plan = &supervisor->plan;
	const struct watching *watching = &supervisor->watching;
	AUTO_STORE struct store store = STORE_CLOSED;
	for (size_t i = 0; watching->has_run && supervisor->handles[READY_SCRATCH] >= 0 &&
			   i < plan->private_count;
	     i++) {
		if (plan->privates[i].is_answers && store.fd < 0)
			store_open(&store, watching->state_folder, watching->top, false,
				   &(struct error){ 0 });
		write_back_private(plan, &plan->privates[i], supervisor->handles[READY_SCRATCH],
				   &store, result);
	}
}

void watching_close(struct watching *watching)
{
	watching_drop(watching);
	reap(watching);
	pool_free(&watching->pool);
}
