#include "supervisor/watcher_client.h"

#include <stdio.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/lists.h"
#include "base/signals.h"

#define LABEL_BYTES_MAX 300
#define KEPT_FDS_MAX (POLICY_GRANTS_MAX + 8)

struct workspace *watcher_client_open(struct watcher_client *client)
{
	client->workspace.survey.is_cancelled = signals_ask_to_end;
	return &client->workspace;
}

const char *watcher_client_label(struct pool *pool, const struct strings *command)
{
	AUTO_TEXT struct text line = { 0 };
	for (size_t i = 0; i < command->count && line.size < LABEL_BYTES_MAX; i++)
		text_printf(&line, "%s%.*s", i > 0 ? " " : "", LABEL_BYTES_MAX, command->items[i]);
	return pool_text(pool, &line);
}

void watcher_client_drop(struct watcher_client *client)
{
	client->has_run &= client->workspace.run.fd < 0;
	run_remove(&client->workspace.run, &client->workspace.survey.store);
	workspace_close(&client->workspace);
}

static void add_findings(const struct strings *parts, struct result *result)
{
	for (size_t i = 0; i + FINDING_PARTS <= parts->count; i += FINDING_PARTS)
		result_deny(result, action_parse(parts->items[i]), parts->items[i + 1], "%s",
			    parts->items[i + 2]);
}

void watcher_client_take_findings(struct watcher_client *client, struct pool *pool,
				  struct strings *notes)
{
	struct findings *findings = &client->workspace.findings;
	for (size_t i = 0; i + FINDING_PARTS <= findings->parts.count; i += FINDING_PARTS)
		strings_add(
			pool, notes,
			pool_printf(pool, "from an earlier run: %s", findings->parts.items[i + 2]));
	findings_free(findings);
}

int watcher_client_begin(struct watcher_client *client, const char *name,
			 const struct strings *command, struct error *err)
{
	struct workspace *workspace = &client->workspace;
	const struct store *store = &workspace->survey.store;
	if (store->fd < 0 || client->has_run) {
		watcher_client_drop(client);
		return 0;
	}
	pool_free(&client->pool);
	client->state_folder = pool_string(&client->pool, store->state_folder);
	client->top = pool_string(&client->pool, store->top);
	client->started_ns = clock_coarse_ns();
	run_add(&workspace->run, RUN_LABEL,
		name ? pool_printf(&client->pool, "what went on in the sandbox '%s'", name)
		     : watcher_client_label(&client->pool, command));
	if (pool_check(&client->pool, err) < 0 || workspace_begin(workspace, err) < 0)
		return err->code;
	client->has_run = true;
	return 0;
}

static struct write_counts count_writes(const void *processes)
{
	struct processes_writes writes = { 0 };
	processes_writes(processes, &writes);
	return (struct write_counts){ writes.bytes, writes.page_bytes + writes.hidden_work };
}

/* It holds nothing that anyone waits on, such as a pipe or a layer's lock. */
_Noreturn static void become_watcher(struct watcher_client *client, int channel_fd)
{
	struct workspace *workspace = &client->workspace;
	const struct watched_sandbox *sandbox = &client->sandbox;
	const struct watcher_config config = {
		channel_fd,   sandbox->pidfd,     client->started_ns,           sandbox->has_mounts,
		count_writes, sandbox->processes, &sandbox->processes->proc_fd,
	};
	int kept[KEPT_FDS_MAX] = { channel_fd, sandbox->pidfd, sandbox->processes->proc_fd,
				   workspace->survey.store.fd, workspace->run.fd };
	size_t count = 5;
	for (const struct manifest_root *root = workspace->survey.manifest.roots; root;
	     root = root->next)
		kept[count++] = root->fd;
	setsid();
	prctl(PR_SET_NAME, "workspace-watch", 0, 0, 0);
	int status = nullify_streams(STDERR_FILENO);
	if (status == 0 && chdir("/") < 0)
		status = -errno;
	status = status ?: close_others(kept, count);
	struct watcher_message message = { FROM_WATCHER_FAILED };
	if (status == 0)
		watcher_run(workspace, &config);
	else if (fail(&message.failed.error, status, "start the workspace's watcher"))
		watcher_send(channel_fd, message);
	_exit(0);
}

static void reap(struct watcher_client *client)
{
	close_fd(&client->channel_fd);
	while (client->pid > 0 && waitpid(client->pid, NULL, 0) < 0 && errno == EINTR)
		continue;
	client->pid = 0;
}

void watcher_client_start(struct watcher_client *client, const struct watched_sandbox *sandbox)
{
	client->sandbox = *sandbox;
	int ends[2] = { -1, -1 };
	if (client->workspace.run.fd < 0)
		return;
	reap(client);
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) == 0 &&
	    (client->pid = fork()) == 0)
		become_watcher(client, ends[1]);
	if (client->pid <= 0) {
		struct error err;
		fail(&err, -errno, "watch the workspace");
		sandbox->abort(sandbox->context, &err);
		close_fd(&ends[0]);
	}
	close_fd(&ends[1]);
	client->channel_fd = ends[0];

	/* Freeing memory would copy its pages, which the watcher shares, just as the command
	 * starts. */
	close_fd(&client->workspace.run.fd);
}

void watcher_client_lend_proc(const struct watcher_client *client, int proc_fd)
{
	if (client->channel_fd >= 0)
		watcher_send(client->channel_fd,
			     (struct watcher_message){ TO_WATCHER_PROC, .proc = { proc_fd } });
}

static int on_cover(const struct watched_sandbox *sandbox,
		    const struct watcher_cover_message *cover, struct error *err)
{
	AUTO_POOL struct pool pool = { 0 };
	struct strings parts[COVER_PART_COUNT] = { 0 };
	int status = lists_read(&pool, cover->lists_fd, parts, COVER_PART_COUNT);
	const struct guard guard = { cover->kind,
				     strings_first(&parts[COVER_PATH]),
				     { cover->origin, strings_first(&parts[COVER_LABEL]) },
				     strings_first(&parts[COVER_TEXT]) };
	if (status < 0 || !guard.path || !guard.origin.label)
		return fail(err, status ?: -EPROTO, "hear from the workspace's watcher");
	return sandbox->cover(sandbox->context, guard, err);
}

/* Returns false if no more will come. Findings are left in `message`. */
static bool receive(struct watcher_client *client, enum watcher_phase phase,
		    struct watcher_message *message)
{
	const struct watched_sandbox *sandbox = &client->sandbox;
	struct error err;
	if (watcher_receive(client->channel_fd, phase, message) < 0) {
		*message = (struct watcher_message){ FROM_WATCHER_FAILED };
		refuse(&message->failed.error, "the workspace's watcher has gone");
	}
	if (message->kind == FROM_WATCHER_NOTICE)
		sandbox->tell(sandbox->context, message->notice.error.text);
	if (message->kind == FROM_WATCHER_COVER && on_cover(sandbox, &message->cover, &err) < 0)
		sandbox->abort(sandbox->context, &err);
	if (message->kind != FROM_WATCHER_FINDINGS)
		watcher_close_fds(message);
	if (message->kind != FROM_WATCHER_FAILED)
		return true;

	if (client->has_run)
		sandbox->abort(sandbox->context, &message->failed.error);
	close_fd(&client->channel_fd);
	if (!client->has_run)
		reap(client);
	return false;
}

static void take_answer(struct watcher_findings_message *answer, struct result *result)
{
	AUTO_POOL struct pool pool = { 0 };
	struct strings parts = { 0 };
	if (answer->lists_fd >= 0 && lists_read(&pool, answer->lists_fd, &parts, 1) < 0)
		result_deny(result, ACTION_REPORTED, "",
			    "some findings were lost. To see what is set aside: hutch accept");
	add_findings(&parts, result);
	result->changed_files += answer->changed_files;
	close_fd(&answer->lists_fd);
}

void watcher_client_receive(struct watcher_client *client)
{
	receive(client, WATCHER_RUNNING, &(struct watcher_message){ 0 });
}

/* With no watcher and no process left, the run is one that is over, as any later process would see.
 */
static void finish_alone(struct watcher_client *client, struct result *result)
{
	struct workspace *workspace = &client->workspace;
	struct error err;
	reap(client);
	workspace_close(workspace);
	workspace->survey.opens_up = true;
	if (workspace_find(workspace, client->state_folder, client->top, &err) < 0 ||
	    workspace_checkpoint(workspace, OTHERS_JUDGE, &err) < 0)
		result_deny(
			result, ACTION_REPORTED, client->top,
			"%s has not been checked after the run: %s. Look it over before you run git or an editor there",
			client->top, err.text);
	add_findings(&workspace->findings.parts, result);
	workspace_close(workspace);
}

void watcher_client_ask(struct watcher_client *client, enum watcher_request request,
			const char *label)
{
	if (client->next)
		watcher_client_ask(client->next, request, label);
	struct watcher_message message = { TO_WATCHER_REQUEST, .request = { request } };
	snprintf(message.request.label, sizeof(message.request.label), "%s", label ?: "");
	client->is_asked = client->has_run;
	client->is_asked_to_finish = request == WATCHER_FINISH;
	int status = client->has_run && client->channel_fd >= 0
			     ? watcher_send(client->channel_fd, message)
			     : 0;
	if (status == 0 || status == -EPIPE)
		return;

	/* It then finishes by itself, once the sandbox has gone. */
	struct error err;
	fail(&err, status, "reach the workspace's watcher");
	client->sandbox.abort(client->sandbox.context, &err);
	close_fd(&client->channel_fd);
}

void watcher_client_wait(struct watcher_client *client, struct result *result)
{
	struct watcher_message message = { FROM_WATCHER_FAILED };
	if (client->next)
		watcher_client_wait(client->next, result);
	if (!client->is_asked)
		return;
	client->is_asked = false;
	while (client->channel_fd >= 0 && receive(client, WATCHER_ASKED, &message) &&
	       message.kind != FROM_WATCHER_FINDINGS)
		continue;
	if (message.kind == FROM_WATCHER_FINDINGS)
		take_answer(&message.findings, result);
	else if (client->is_asked_to_finish)
		finish_alone(client, result);
	client->has_run = !client->is_asked_to_finish;
}

void watcher_client_close(struct watcher_client *client)
{
	watcher_client_drop(client);
	reap(client);
	pool_free(&client->pool);
}
