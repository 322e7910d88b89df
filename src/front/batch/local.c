/* Runs jobs on this machine, each as a `hutch run`, in a prepared sandbox if others share its
 * policy. */
#include <inttypes.h>
#include <poll.h>
#include <sys/resource.h>

#include "front/batch/batch.h"
#include "front/lib/lib.h"
#include "policy/definition/load.h"
#include "policy/definition/merge.h"

#define FDS_FOR_EACH_JOB 8
#define FDS_BESIDES (32 + 2 * PREPARED_POLICIES_MAX)
#define SPARES_MAX 8

int local_resolve(const struct setting_list *settings, struct policy *policy, struct error *err)
{
	struct pool *pool = &policy->pool;
	struct strings words = { 0 };
	for (size_t i = 0; i < settings->count; i++)
		strings_add(pool, &words, job_word(pool, &settings->items[i]));
	strings_add(pool, &words, "--");
	return pool_check(pool, err)
		       ?: definition_load(policy, words.items, &(struct front_switches){ 0 }, err);
}

static int make_policy(hutch_policy *policy, const struct setting_list *settings, struct error *err)
{
	for (const struct setting *one = settings->items; one < settings->items + settings->count;
	     one++) {
		const char *value = one->option->argument || one->is_off ? merge_value(one) : NULL;

		/* hutch_policy_set() takes only what is part of a policy. */
		if (setting_names_a_source(one))
			strings_add(&policy->pool, &policy->words, job_word(&policy->pool, one));
		else if (hutch_policy_set(policy, one->option->name, value) < 0)
			return refuse(err, "%s", hutch_policy_error(policy));
	}
	return pool_check(&policy->pool, err);
}

void local_skip_definitions(struct pool *pool, struct setting_list *settings)
{
	setting_list_add(pool, settings, (struct setting){ option_find("config"), "none" });
	setting_list_add(pool, settings, (struct setting){ option_find("profile"), "none" });
}

static int spawn(struct prepared_set *set, const struct setting_list *settings,
		 const char *const *command, hutch_process **process, struct error *err)
{
	hutch_policy *policy = hutch_policy_new();
	int status =
		policy ? make_policy(policy, settings, err) : fail(err, -ENOMEM, "start hutch");
	if (status == 0 && (status = set ? prepared_set_run(set, policy, command, process)
					 : hutch_run(policy, command, process)) < 0)
		fail(err, status, "start the sandbox");
	if (status == -E2BIG)
		error_advise(
			err,
			"Linux passes no variable or word of 128 KiB or more. Give such data in \"stdin\", or in a file");
	hutch_policy_free(policy);
	return status;
}

int local_spawn(const struct setting_list *settings, const char *const *command,
		hutch_process **process, struct error *err)
{
	return spawn(NULL, settings, command, process, err);
}

int local_start(struct prepared_set *set, const struct job *job, size_t output_bytes,
		hutch_process **process, struct error *err)
{
	if (spawn(set, &job->settings, job->command.items, process, err) < 0)
		return err->code;
	int status = hutch_limit_output(*process, output_bytes)
			     ?: hutch_feed(*process, job->input.data, job->input.size);
	return status < 0 ? fail(err, status, "start the sandbox") : 0;
}

/* Jobs inherit the limit, so it is raised no further than need be. */
static int open_local(struct batch *batch, struct error *err)
{
	batch->prepared.spares = (unsigned)min_u64(batch->at_once, SPARES_MAX);
	struct rlimit limit;
	rlim_t needed = batch->at_once * FDS_FOR_EACH_JOB + FDS_BESIDES;
	if (getrlimit(RLIMIT_NOFILE, &limit) < 0 || limit.rlim_cur >= needed)
		return 0;
	limit.rlim_cur = needed;
	if (setrlimit(RLIMIT_NOFILE, &limit) == 0)
		return 0;
	return refuse(err,
		      "%" PRIu64 " jobs at a time need %" PRIu64
		      " open files, and the limit is %" PRIu64 ". Lower --jobs",
		      batch->at_once, (uint64_t)needed, (uint64_t)limit.rlim_max);
}

static int start(struct batch *batch, struct slot *slot, struct error *err)
{
	int status =
		local_start(&batch->prepared, &slot->job, batch->output_bytes, &slot->process, err);
	return status == -EINVAL || status == -E2BIG ? batch_refuse(batch, slot, err) : status;
}

static int wait_for_jobs(struct batch *batch, struct error *err)
{
	struct pollfd fds[BATCH_AT_ONCE_MAX + 1];
	for (size_t i = 0; i < batch->at_once; i++) {
		const hutch_process *process = batch->slots[i].process;
		fds[i] = (struct pollfd){ process ? hutch_fd(process) : -1, POLLIN };
	}
	fds[batch->at_once] = (struct pollfd){ batch->signal_fd, POLLIN };
	if (poll(fds, batch->at_once + 1, BATCH_TICK_MS) < 0)
		return fail(err, -errno, "wait for the jobs");

	/* A service manager signals the jobs too, and such an end is no result. */
	if (fds[batch->at_once].revents)
		return 0;
	for (size_t i = 0; i < batch->at_once; i++) {
		struct slot *slot = &batch->slots[i];
		int status = fds[i].revents ? hutch_wait(slot->process, 0) : -EAGAIN;
		if (status < 0 && status != -EAGAIN)
			return fail(err, status, "wait for a job");
		if (status == 0 &&
		    batch_finish(batch, slot, record_of_run(hutch_result(slot->process)), err) < 0)
			return err->code;
	}
	return 0;
}

/* A job that ends by itself meanwhile keeps its result. */
static void close_local(struct batch *batch, bool has_failed)
{
	for (struct slot *slot = batch->slots; slot < batch->slots + batch->at_once; slot++)
		if (slot->process)
			hutch_cancel(slot->process);
	for (struct slot *slot = batch->slots; slot < batch->slots + batch->at_once; slot++) {
		if (!slot->process || hutch_wait(slot->process, -1) != 0)
			continue;
		const struct hutch_result *result = hutch_result(slot->process);
		if (!result || !same(result->outcome, "exited"))
			continue;

		/* Only saved, since the reader may be what has failed or stalled. */
		AUTO_JSON json_t *record = record_of_run(result);
		struct error err;
		if (journal_add(&batch->journal, &slot->key, record, &err) < 0 && !has_failed)
			report_say(&batch->report, "%s", err.text);
	}
	prepared_set_close(&batch->prepared);
}

const struct runner LOCAL_RUNNER = { "local", 0, open_local, start, wait_for_jobs, close_local };
