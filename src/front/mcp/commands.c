/* The tools that run commands: the model's in the sandbox, or hutch's own. */
#include <stdio.h>

#include "base/clock.h"
#include "front/lib/output.h"
#include "front/mcp/mcp.h"
#include "policy/name.h"

#define COMMAND_BYTES_MAX (100 * KIB) /* the kernel takes little more in one word */
#define SNAPSHOTS_MAX 32
#define KILL_TIMEOUT_S 30

static int note_start(struct call *call, int status, struct error *err)
{
	status = status ?: hutch_limit_output(call->process, MCP_OUTPUT_BYTES);
	return status < 0 ? fail(err, status, "start hutch") : CALL_GOES_ON;
}

int call_exec(struct call *call, const char *const *argv, double timeout_s, struct error *err)
{
	char timeout[32];
	snprintf(timeout, sizeof(timeout), "%.0fms", timeout_s < 0.001 ? 1 : timeout_s * 1000);
	hutch_policy *policy = hutch_policy_new();
	int status = hutch_policy_set(policy, "timeout", timeout_s > 0 ? timeout : "none");
	if (status == 0 && !call->is_fresh)
		status = hutch_exec(call->sandbox->name, policy, argv, &call->process);
	if (hutch_policy_error(policy))
		status = refuse_as(err, ERROR_USAGE, "%s", hutch_policy_error(policy));
	else if (status == 0 && call->is_fresh && fresh_run(call, policy, argv, err) < 0)
		status = err->code;
	else
		status = note_start(call, status, err);
	hutch_policy_free(policy);
	return status;
}

void call_end_line(struct call *call)
{
	struct text *text = &call->text;
	if (text->size > 0 && text->data[text->size - 1] != '\n')
		text_put(text, "\n");
}

static json_t *show(struct call *call, const char *heading, const struct hutch_output *output)
{
	struct text *text = &call->text;
	text_put(text, output->size > 0 ? heading : "");
	size_t start = text->size;
	output_put(text, output);
	json_t *shown = json_string(text_string(text) + start);
	call_end_line(call);
	return shown;
}

/* hutch says on standard error what it refused and why, and that comes last. */
static int report(struct call *call, const struct hutch_result *result)
{
	json_t *out = show(call, "", &result->out),
	       *errors = show(call, "[standard error]\n", &result->err);
	call->structured = result->outcome ? json_loads(result->json, 0, NULL) : json_object();
	static const char *const LEFT_OUT[] = { "version", "scope_ms", "layers", "limits",
						"sandbox" };
	for (size_t i = 0; i < COUNT_OF(LEFT_OUT); i++)
		json_object_del(call->structured, LEFT_OUT[i]);
	json_object_set_new(call->structured, "outcome", json_string(result->outcome ?: "running"));
	json_object_set_new(call->structured, "stdout", out);
	json_object_set_new(call->structured, "stderr", errors);
	if (result->outcome)
		text_printf(&call->text, "[%s, status %d]", result->outcome, result->exit_code);
	else
		text_put(&call->text, "[running]");
	call->has_failed = result->outcome && result->exit_code != 0;
	return CALL_DONE;
}

static struct call *find_job(const struct server *server, int number, size_t *count)
{
	struct call *call, *found = NULL;
	TAILQ_FOREACH(call, &server->calls, link)
	{
		*count += call->job > 0;
		found = call->job == number ? call : found;
	}
	return found;
}

int tool_run(struct call *call, const struct hutch_result *last, struct error *err)
{
	if (last)
		return report(call, last);
	struct server *server = call->server;
	const char *command = call_string(call, "command");
	bool is_job = call_is_set(call, "background");
	call->is_fresh = call_is_set(call, "fresh");
	size_t job_count = 0;
	find_job(server, 0, &job_count);
	if (strlen(command) > COMMAND_BYTES_MAX)
		return refuse_as(
			err, ERROR_USAGE,
			"a command may have at most 100 KiB. Put it in a file, and run that");
	if (is_job && job_count >= MCP_JOBS_MAX)
		return refuse_as(
			err, ERROR_BUSY,
			"there are %d jobs already. Collect or kill some with the job tool",
			MCP_JOBS_MAX);

	const char *const argv[] = {
		"sh",
		"-c",
		"[ -x /bin/bash ] && exec /bin/bash -c -- \"$1\" bash; exec sh -c -- \"$1\"",
		"sh",
		command,
		NULL
	};
	if (call_exec(call, argv, call_number(call, "timeout", is_job ? 0 : MCP_DEFAULT_TIMEOUT_S),
		      err) < 0)
		return err->code;
	if (is_job) {
		call->job = ++server->last_job;
		text_printf(&call->text, "Started as job %d.", call->job);
		call->structured = json_pack("{ss si}", "outcome", "running", "job", call->job);
		call_answer(call);
	}
	return CALL_GOES_ON;
}

/* It has no process, so it is called on every turn. */
int tool_job(struct call *call, const struct hutch_result *last, struct error *err)
{
	(void)last;
	int number = (int)call_number(call, "job", 0);
	struct call *job = find_job(call->server, number, &(size_t){ 0 });
	if (!job)
		return refuse_as(err, ERROR_NOT_FOUND,
				 "there is no job %d, or its end has been shown", number);
	bool kills = call_is_set(call, "kill");
	if (call->step++ == 0) {
		call->due_ms =
			clock_now_ms() +
			(uint64_t)(call_number(call, "wait", kills ? KILL_TIMEOUT_S : 0) * 1000);
		if (kills)
			hutch_cancel(job->process);
	}
	if (!job->has_ended && clock_now_ms() < call->due_ms)
		return CALL_GOES_ON;
	const struct hutch_result *result = hutch_result(job->process);
	if (!result)
		return fail(err, -ENOMEM, "show the job");
	job->job = job->has_ended ? 0 : job->job;
	report(call, result);
	call->has_failed &= !kills;
	return CALL_DONE;
}

static int start_hutch(struct call *call, const char *verb, const char *name, const char *word,
		       struct error *err)
{
	const char *const words[] = { verb, name, word, NULL };
	return note_start(call, hutch_manage(words, &call->process), err);
}

static int manage(struct call *call, const char *verb, const char *word, struct error *err)
{
	return start_hutch(call, verb, call->sandbox->name, word, err);
}

static int pass_failure(const struct hutch_result *last, struct error *err)
{
	return refuse_as(err, error_kind_parse(last->error_code), "%s",
			 last->message ?: last->err.bytes);
}

int tool_diff(struct call *call, const struct hutch_result *last, struct error *err)
{
	if (!call->sandbox->has_cow)
		return refuse_as(
			err, ERROR_USAGE,
			"the user started this sandbox without --cow, so its changes to the workspace are real already. To see them, run git diff");
	if (!last)
		return manage(call, "diff", call_is_set(call, "stat") ? "--stat" : NULL, err);
	if (last->message)
		return refuse_as(err, error_kind_parse(last->error_code), "%s", last->message);
	output_put(&call->text, &last->out);
	output_put(&call->text, &last->err);
	text_put(&call->text, call->text.size > 0 ? "" : "No changes.");
	return CALL_DONE;
}

static int report_snapshot(struct call *call, const struct hutch_result *last, const char *what,
			   struct error *err)
{
	if (last->exit_code != 0)
		return pass_failure(last, err);
	text_printf(
		&call->text, "%s %s. %s", what, call_string(call, "name"),
		call->sandbox->has_cow
			? "It covers the workspace and home."
			: "It covers home, but NOT the workspace, since the user started this sandbox without --cow.");
	return CALL_DONE;
}

static int check_restart(const struct sandbox *sandbox, struct error *err)
{
	if (!sandbox->budget)
		return 0;
	return refuse(
		err,
		"that would restart the sandbox, and so renew the user's limit, %s. Only the user can do that",
		sandbox->budget);
}

int tool_snapshot(struct call *call, const struct hutch_result *last, struct error *err)
{
	struct server *server = call->server;
	const char *name = call_string(call, "name");
	if (last && last->exit_code == 0)
		strings_add_new(&server->pool, &server->snapshots,
				pool_printf(&server->pool, "%s@%s", call->sandbox->name, name));
	if (last)
		return report_snapshot(call, last, "Saved", err);

	/* They lie outside what --disk counts. */
	if (server->snapshots.count >= SNAPSHOTS_MAX)
		return refuse(err, "you have made %d snapshots, which is the limit", SNAPSHOTS_MAX);
	if (call->sandbox->is_copy && check_restart(call->sandbox, err) < 0)
		return err->code;
	return name_check(name, err) ?: manage(call, "snapshot", name, err);
}

int tool_restore(struct call *call, const struct hutch_result *last, struct error *err)
{
	const char *name = call_string(call, "name");
	if (last)
		return report_snapshot(call, last, "Restored", err);
	if (name_check(name, err) < 0 || check_restart(call->sandbox, err) < 0)
		return err->code;
	return manage(call, "restore", name, err);
}

static int check_fork(const struct call *call, const char *tag, struct error *err)
{
	const struct server *server = call->server;
	if (server->fork_count >= server->forks_max)
		return refuse(err, "no fork is left of the %u that the user allowed with --forks",
			      server->forks_max);

	/* Or a fork would undo the user's `hutch stop`. */
	if (!sandbox_is_running(call->sandbox))
		return refuse_as(err, ERROR_STOPPED,
				 "the sandbox is stopped. Only the user can start it");
	if (tag)
		return name_check(tag, err);
	return call->sandbox->is_copy ? check_restart(call->sandbox, err) : 0;
}

/* It is serial, so no other call takes the next number meanwhile. */
int tool_fork(struct call *call, const struct hutch_result *last, struct error *err)
{
	struct server *server = call->server;

	/* A fork that was made counts, even if it could not be started. */
	bool is_made = last && call->step == 1 &&
		       same(last->error_code ?: "", error_kind_name(ERROR_STOPPED));
	if (last && last->exit_code != 0 && !is_made)
		return pass_failure(last, err);
	char name[NAME_BYTES_MAX + 1], source[2 * (NAME_BYTES_MAX + 1)];
	if (call->step++ == 0) {
		const char *tag = call_string(call, "snapshot");
		if (check_fork(call, tag, err) < 0)
			return err->code;
		snprintf(source, sizeof(source), "%s%s%s", call->sandbox->name, tag ? "@" : "",
			 tag ?: "");
		snprintf(name, sizeof(name), "%s%u", server->fork_prefix, server->fork_count + 1);
		return start_hutch(call, "fork", source, name, err);
	}
	if (call->step == 2) {
		struct sandbox *fork = &server->sandboxes[server->sandbox_count++];
		*fork = *call->sandbox;
		fork->name = pool_printf(&server->pool, "%s%u", server->fork_prefix,
					 ++server->fork_count);
		call->sandbox = fork;
		return pool_check(&server->pool, err) ?: manage(call, "start", NULL, err);
	}
	text_printf(
		&call->text, "Made the sandbox %s. %s", call->sandbox->name,
		call->sandbox->has_cow
			? "It has a workspace and a home of its own."
			: "It has a home of its own, but SHARES the workspace, since the user gave no --cow.");
	call->structured = json_pack("{ss}", "sandbox", call->sandbox->name);
	return CALL_DONE;
}
