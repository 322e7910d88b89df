/* Takes each line to its one result: from the journal, from a runner, or as an error. */
#include "front/batch/batch.h"

#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/path.h"
#include "policy/paths.h"
#include "result/result.h"

#define EXIT_SOME_FAILED 1

static void release(struct batch *batch, struct slot *slot)
{
	job_free(&slot->job);
	hutch_free(slot->process);
	batch->busy_count -= slot->is_busy;
	*slot = (struct slot){ 0 };
}

/* With `is_repeat`, an earlier run may have printed it. */
static int print(struct batch *batch, const struct job *job, json_t *record, bool is_repeat,
		 struct error *err)
{
	AUTO_JSON json_t *labelled = record_label(record, job->id, job->line);
	return labelled ? report_result(&batch->report, labelled, is_repeat ? record : NULL, err)
			: fail(err, -ENOMEM, "make a result");
}

int batch_finish(struct batch *batch, struct slot *slot, json_t *record, struct error *err)
{
	AUTO_JSON json_t *labelled = record_label(record, slot->job.id, slot->job.line);
	struct key key = slot->key;
	json_decref(record);
	release(batch, slot);
	if (!labelled)
		return fail(err, -ENOMEM, "make a result");
	if (journal_add(&batch->journal, &key, labelled, err) < 0)
		return err->code;
	return report_result(&batch->report, labelled, NULL, err);
}

static json_t *explain(struct batch *batch, const struct slot *slot, struct error *err)
{
	error_prefix(err, "line %" PRIu64, slot->job.line);
	report_say(&batch->report, "%s", err->text);
	return record_of_error(err->text);
}

int batch_refuse(struct batch *batch, struct slot *slot, struct error *err)
{
	return batch_finish(batch, slot, explain(batch, slot, err), err);
}

/* It is as bad on every run, so its result needs no saving. */
static int refuse_line(struct batch *batch, struct slot *slot, struct error *err)
{
	AUTO_JSON json_t *record = explain(batch, slot, err);
	int status = print(batch, &slot->job, record, true, err);
	release(batch, slot);
	return status;
}

/* Returns the line that had this id first, or a negative errno. */
static int64_t claim_id(struct batch *batch, struct slot *slot)
{
	AUTO_TEXT struct text id = { 0 };
	record_put(&id, slot->job.id, 0);
	struct key key = table_key("id", text_string(&id), id.size);
	slot->key = table_key(key.text, batch->source.bytes, batch->source.size);
	if (id.failed)
		return -ENOMEM;
	int64_t first = table_get(&batch->id_lines, &key);
	if (first != 0)
		return first;
	int64_t line = (int64_t)slot->job.line;
	return table_put(&batch->id_lines, &key, line) ?: line;
}

/* Landlock can't take a right away within a writable folder, and would refuse the job. */
static bool can_protect(const struct batch *batch, const struct setting_list *settings)
{
	enum tier tier = batch->tier;
	for (size_t i = 0; i < settings->count; i++)
		if (setting_has_name(&settings->items[i], "isolation"))
			tier_parse(settings->items[i].value, &tier, &(struct error){ 0 });
	return TIERS[tier].has_namespaces;
}

static int add_defaults(const struct batch *batch, struct job *job, struct error *err)
{
	struct setting_list all = { 0 };
	for (size_t i = 0; i < batch->defaults.count; i++)
		setting_list_add(&job->pool, &all, batch->defaults.items[i]);
	for (size_t i = 0; i < job->settings.count; i++)
		setting_list_add(&job->pool, &all, job->settings.items[i]);
	for (size_t i = 0; i < batch->own_files.count && can_protect(batch, &job->settings); i++)
		if (access(batch->own_files.items[i], F_OK) == 0)
			setting_list_add(&job->pool, &all,
					 (struct setting){ option_find("protect"),
							   batch->own_files.items[i] });
	job->settings = all;
	return pool_check(&job->pool, err);
}

static int take_line(struct batch *batch, struct error *err)
{
	struct slot *slot = batch->slots;
	while (slot->is_busy)
		slot++;
	*slot = (struct slot){ true, { .line = batch->source.number } };
	batch->busy_count++;
	if (job_parse(&slot->job, batch->source.bytes, batch->source.size, err) < 0)
		return refuse_line(batch, slot, err);

	int64_t first = claim_id(batch, slot);
	if (first < 0)
		return fail(err, (int)first, "keep track of ids");
	if (first != (int64_t)slot->job.line) {
		refuse(err, "line %" PRId64 " has this id already", first);
		return refuse_line(batch, slot, err);
	}

	AUTO_JSON json_t *earlier = NULL;
	if (journal_find(&batch->journal, &slot->key, &earlier, err) < 0)
		return err->code;
	if (!earlier)
		return add_defaults(batch, &slot->job, err)
			       ?: batch->runner->start(batch, slot, err);
	int status = print(batch, &slot->job, earlier, true, err);
	release(batch, slot);
	return status;
}

/* The signal stays pending, so that every wait sees it. */
bool batch_is_interrupted(const struct batch *batch)
{
	return poll(&(struct pollfd){ batch->signal_fd, POLLIN }, 1, 0) > 0;
}

static int work(struct batch *batch, struct error *err)
{
	for (int more = 1; more > 0 || batch->busy_count > 0;) {
		int status = 0;
		report_tick(&batch->report);
		if (batch_is_interrupted(batch))
			return fail(err, -EINTR, "go on");
		if (more == 0 || batch->busy_count == batch->at_once)
			status = batch->runner->wait(batch, err);
		else if ((more = source_next(&batch->source)) > 0)
			status = take_line(batch, err);
		if (status < 0 || more < 0)
			return status ?: fail(err, more, "read the jobs");
	}
	return 0;
}

/* One that we inherited as ignored, as under nohup, stays so. */
static int take_signals(struct batch *batch, struct error *err)
{
	static const int ENDING[] = { SIGHUP, SIGINT, SIGTERM };
	sigset_t signals;
	sigemptyset(&signals);
	for (size_t i = 0; i < COUNT_OF(ENDING); i++) {
		struct sigaction action;
		if (sigaction(ENDING[i], NULL, &action) == 0 && action.sa_handler != SIG_IGN)
			sigaddset(&signals, ENDING[i]);
	}
	sigprocmask(SIG_BLOCK, &signals, NULL);
	batch->signal_fd = signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK);
	return batch->signal_fd < 0 ? fail(err, -errno, "listen for signals") : 0;
}

/* It is the same batch if all that could change a result is the same. */
static const char *journal_path(struct batch *batch, const char *folder)
{
	struct pool *pool = &batch->pool;
	const char *how = pool_printf(pool, "%s %" PRIu64 " %s", batch->runner->name,
				      batch->output_bytes, paths_cwd(pool) ?: "");
	struct key key = table_key(batch->source.name.text, how, strlen(how));
	for (size_t i = 0; i < batch->defaults.count; i++) {
		const char *word = job_word(pool, &batch->defaults.items[i]);
		key = table_key(key.text, word, strlen(word));
	}
	return path_join(pool, folder, key.text);
}

static int find_own_files(struct batch *batch, struct error *err)
{
	const char *jobs = batch->source.path;
	const char *results = source_file_path(&batch->pool, STDOUT_FILENO);
	if (jobs && results && same(jobs, results))
		return refuse(err, "the results would go to the file of jobs, %s", jobs);
	if (jobs)
		strings_add(&batch->pool, &batch->own_files, jobs);
	if (results)
		strings_add(&batch->pool, &batch->own_files, results);
	return 0;
}

/* A definition that is refused here may be one that no job reads. */
static enum tier find_tier(const struct batch *batch)
{
	struct policy policy = { 0 };
	local_resolve(&batch->defaults, &policy, &(struct error){ 0 });
	policy_free(&policy);
	return policy.tier;
}

static int prepare(struct batch *batch, struct error *err)
{
	struct pool *pool = &batch->pool;
	const char *store = paths_store(pool), *folder = path_join(pool, store, "batches");
	batch->folder = folder;
	int status = make_own_folder(store) ?: make_own_folder(folder);
	if (status < 0)
		return fail(err, status, "make %s", folder);
	if (source_open(&batch->source, pool, batch->file, folder, err) < 0 ||
	    find_own_files(batch, err) < 0 || take_signals(batch, err) < 0)
		return err->code;
	if ((status = table_open(&batch->id_lines, folder, batch->source.count)) < 0)
		return fail(err, status, "make a file in %s", folder);

	const char *path = journal_path(batch, folder);
	batch->tier = find_tier(batch);
	batch->at_once = min_u64(batch->at_once, max_u64(batch->source.count, 1));
	batch->slots = pool_alloc(pool, batch->at_once * sizeof(struct slot));
	if (pool_check(pool, err) < 0 ||
	    journal_open(&batch->journal, path, batch->is_fresh, err) < 0)
		return err->code;
	report_begin(&batch->report, batch->source.count, batch->signal_fd);
	if (batch->journal.earlier_count > 0)
		report_say(&batch->report,
			   "resuming: %" PRIu64
			   " jobs have their results. To run them again: --fresh",
			   batch->journal.earlier_count);
	return batch->journal.is_resumed ? report_index_printed(&batch->report, folder, err) : 0;
}

/* Returns the exit status. */
static int run_prepared(struct batch *batch)
{
	struct error err;
	struct signalfd_siginfo info = { 0 };
	bool is_open = batch->runner->open(batch, &err) == 0;
	int status = is_open ? work(batch, &err) : err.code;
	bool was_signalled = status < 0 && read(batch->signal_fd, &info, sizeof(info)) > 0;
	if (status < 0 && !was_signalled)
		report_say(&batch->report, "%s", err.text);
	batch->runner->close(batch, status < 0 && !was_signalled);
	for (size_t i = 0; i < batch->at_once; i++)
		release(batch, &batch->slots[i]);

	if (is_open)
		report_end(&batch->report);
	if (is_open && status < 0)
		report_say(&batch->report,
			   "the results so far are kept. To resume, run the same command again");
	journal_close(&batch->journal, is_open ? status == 0 : !batch->journal.is_resumed);
	if (status < 0)
		return was_signalled ? EXIT_SIGNAL_BASE + (int)info.ssi_signo : EXIT_HUTCH_FAILED;
	return batch->report.failed > 0 ? EXIT_SOME_FAILED : 0;
}

int batch_run(struct batch *batch)
{
	struct error err;
	batch->journal = JOURNAL_CLOSED;
	batch->report = REPORT_CLOSED;
	batch->id_lines.fd = batch->signal_fd = -1;
	int status = EXIT_HUTCH_FAILED;
	if (prepare(batch, &err) == 0)
		status = run_prepared(batch);
	else
		report_say(&batch->report, "%s", err.text);
	journal_close(&batch->journal, false);
	lines_close(&batch->source.lines);
	close_fd(&batch->id_lines.fd);
	close_fd(&batch->signal_fd);
	return status;
}
