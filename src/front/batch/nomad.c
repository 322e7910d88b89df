/*
 * Hands each job to Nomad, which places it and tries it again. A Nomad job's name follows from the
 * batch and the line, so a resumed batch finds those that went on without it. Nodes are trusted
 * with a job's files and secrets, but can do no more to this machine than the job could.
 */
#include <inttypes.h>
#include <poll.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "front/batch/batch.h"
#include "front/batch/job_archive.h"
#include "front/batch/nomad_api.h"
#include "front/batch/task.h"
#include "front/batch/tempfile.h"

#define AT_ONCE 64
#define SUBMISSIONS_MAX 2 /* the second is for a result that was lost with its node */
#define DEAD_MS 2000      /* before a dead job counts as given up */
#define STALL_MS 45000    /* longer than Nomad takes to miss a node */
#define OUTAGE_MS 120000
#define UNPLACED_NOTICE_MS 15000
#define LOG_BYTES_MAX MIB

struct nomad {
	struct nomad_api api;
	const char *prefix;                       /* of the ids of this batch's jobs */
	const char *jobs_path, *allocations_path; /* list those */
	uint64_t answered_ms;
	bool has_told_notices, has_told_unplaced;
};

static int purge(struct nomad *nomad, const char *id, struct error *err)
{
	AUTO_POOL struct pool pool = { 0 };
	const char *path = pool_printf(&pool, "job/%s?purge=true", http_escape(&pool, id));
	return pool_check(&pool, err)
		       ?: nomad_api_call(&nomad->api, "DELETE", path, NULL, NULL, err);
}

static int list(struct nomad *nomad, const char *path, json_t **items, struct error *err)
{
	return nomad_api_call(&nomad->api, "GET", path, NULL, items, err);
}

static int purge_all(struct nomad *nomad, struct error *err)
{
	AUTO_JSON json_t *jobs = NULL;
	int status = list(nomad, nomad->jobs_path, &jobs, err);
	for (size_t i = 0; status == 0 && i < json_array_size(jobs); i++) {
		const char *id = json_text(json_array_get(jobs, i), "ID");
		status = after_prefix(id, nomad->prefix) ? purge(nomad, id, err) : 0;
	}
	return status;
}

static int open_nomad(struct batch *batch, struct error *err)
{
	AUTO_JSON json_t *jobs = NULL;
	struct pool *pool = &batch->pool;
	struct nomad *nomad = batch->nomad = pool_alloc(pool, sizeof(*nomad));
	if (!nomad)
		return pool_check(pool, err);
	nomad->prefix = pool_printf(pool, "hutch-%s-", batch->journal.run);
	nomad->jobs_path = pool_printf(pool, "jobs?prefix=%s", nomad->prefix);
	const char *filter = pool_printf(pool, "JobID contains \"%s\"", nomad->prefix);
	nomad->allocations_path = pool_printf(pool, "allocations?task_states=false&filter=%s",
					      http_escape(pool, filter));
	nomad->answered_ms = clock_now_ms();
	if (pool_check(pool, err) < 0 || nomad_api_open(&nomad->api, batch->signal_fd, err) < 0)
		return err->code;
	return batch->journal.is_resumed ? list(nomad, nomad->jobs_path, &jobs, err)
					 : purge_all(nomad, err);
}

/* The result is saved before the cluster forgets it. A failed purge is made up for at the end. */
static int finish(struct batch *batch, struct slot *slot, json_t *record, struct error *err)
{
	/* A signal may have ended tar or a request too, and such an end is no result. */
	if ((!record || same(json_text(record, "outcome"), "error")) &&
	    batch_is_interrupted(batch)) {
		json_decref(record);
		return fail(err, -EINTR, "go on");
	}
	const struct remote_job remote = slot->remote;
	int status =
		record ? batch_finish(batch, slot, record, err) : batch_refuse(batch, slot, err);
	if (status == 0)
		purge(batch->nomad, remote.id, &(struct error){ 0 });
	return status;
}

static int make_spec(struct batch *batch, const struct slot *slot, struct task_spec *spec,
		     struct error *err)
{
	struct nomad *nomad = batch->nomad;
	if (task_spec_make(spec, &slot->job, batch->output_bytes, err) < 0)
		return err->code;
	for (size_t i = 0; !nomad->has_told_notices && i < spec->policy.notices.count; i++)
		report_say(&batch->report, "%s", spec->policy.notices.items[i]);
	nomad->has_told_notices |= spec->policy.notices.count > 0;
	if (spec->policy.network.secret_count > 0 && after_prefix(nomad->api.address, "http://") &&
	    !http_is_local(nomad->api.address))
		return refuse(err,
			      "a --secret would cross the network in the clear. Give NOMAD_ADDR "
			      "an https:// address");
	return 0;
}

/* Nomad takes a job that it has already as no change. One that doesn't arrive is sent again. */
static int submit(struct batch *batch, struct slot *slot, struct error *err)
{
	AUTO_TASK_SPEC struct task_spec spec = { 0 };
	if (make_spec(batch, slot, &spec, err) < 0)
		return finish(batch, slot, NULL, err);
	AUTO_JSON json_t *job = nomad_spec_new(slot->remote.id, &spec.policy);
	if (!job)
		return fail(err, -ENOMEM, "describe a job");
	slot->remote.since_ms = clock_now_ms();
	slot->remote.stalled_ms = 0;
	int status = nomad_api_call(&batch->nomad->api, "POST", "jobs?", job, NULL, err);
	slot->remote.submissions += status == 0;
	return status;
}

static int start(struct batch *batch, struct slot *slot, struct error *err)
{
	snprintf(slot->remote.id, sizeof(slot->remote.id), "%s%s", batch->nomad->prefix,
		 slot->key.text);
	int status = submit(batch, slot, err);
	return status == -EAGAIN ? 0 : status;
}

static int fetch_text(struct batch *batch, const char *allocation, const char *file, uint64_t most,
		      struct text *text, struct error *err)
{
	AUTO_CLOSE int fd =
		nomad_api_fetch(&batch->nomad->api, allocation, file, most, batch->folder, err);
	if (fd < 0)
		return fd;
	int status = read_all(fd, most, text);
	return status < 0 ? fail(err, status, "read %s", file) : 0;
}

/* The files are packed only now, so that none waits here, and each try starts afresh. */
static int send_job(struct batch *batch, struct slot *slot, const char *allocation,
		    struct error *err)
{
	AUTO_TASK_SPEC struct task_spec spec = { 0 };
	AUTO_TEXT struct text json = { 0 }, start = { 0 };
	int status = fetch_text(batch, allocation, TASK_NAME "/" TASK_READY, 0, &json, err);
	if (status < 0)
		return status == -ENOENT ? 0 : status;
	AUTO_CLOSE int fd = tempfile_open(batch->folder, err);
	if (fd < 0)
		return fd;
	if (make_spec(batch, slot, &spec, err) < 0 ||
	    job_archive_pack(&spec, &batch->own_files, fd, err) < 0)
		return finish(batch, slot, NULL, err);

	record_put(&json, spec.json, 0);
	text_printf(&start, TASK_HEADER "%s", (uint64_t)json.size, (uint64_t)lseek(fd, 0, SEEK_END),
		    text_string(&json));
	if (json.failed || start.failed)
		return fail(err, -ENOMEM, "describe a job");
	if (nomad_exec_send(&batch->nomad->api, allocation, &start, fd, err) < 0)
		return err->code;
	snprintf(slot->remote.sent_to, sizeof(slot->remote.sent_to), "%s", allocation);
	return 0;
}

static int fetch_changes(struct batch *batch, const struct slot *slot, const char *allocation,
			 json_t *record, struct error *err)
{
	AUTO_TASK_SPEC struct task_spec spec = { 0 };
	AUTO_CLOSE int fd =
		nomad_api_fetch(&batch->nomad->api, allocation, TASK_NAME "/" TASK_CHANGES,
				JOB_ARCHIVE_BYTES_MAX, batch->folder, err);
	if (fd < 0)
		return fd == -ENOENT && same(json_text(record, "outcome"), "error") ? 0 : fd;
	if (lseek(fd, 0, SEEK_END) > 0 &&
	    (make_spec(batch, slot, &spec, err) < 0 || job_archive_apply(&spec, fd, err) < 0))
		record_set_error(record, err->text);
	return 0;
}

static bool is_drained(const json_t *allocation)
{
	return json_is_true(
		json_object_get(json_object_get(allocation, "DesiredTransition"), "Migrate"));
}

static int collect(struct batch *batch, struct slot *slot, const json_t *allocation,
		   struct error *err)
{
	AUTO_TEXT struct text text = { 0 };
	const char *id = json_text(allocation, "ID");
	int status = fetch_text(batch, id, TASK_NAME "/" TASK_RESULT, RECORD_BYTES_MAX, &text, err);
	if (status == -ENOENT)
		return fail_saying(err, status, "%s %s", json_text(allocation, "NodeName"),
				   is_drained(allocation) ? "was drained" : "has no result for it");
	if (status < 0)
		return status;
	AUTO_JSON json_t *record = record_parse(text_string(&text), text.size);
	if (!record)
		return fail_saying(err, -ENOENT, "the node's result is damaged");
	json_object_set_new(record, "node", json_string(json_text(allocation, "NodeName")));
	if (fetch_changes(batch, slot, id, record, err) < 0)
		return err->code;
	return finish(batch, slot, json_incref(record), err);
}

static int explain_failure(struct batch *batch, const json_t *allocation, struct error *err)
{
	AUTO_TEXT struct text log = { 0 };
	fetch_text(batch, json_text(allocation, "ID"), "alloc/logs/" TASK_NAME ".stderr.0",
		   LOG_BYTES_MAX, &log, err);
	const char *why = log.size ? log.data : json_text(allocation, "ClientDescription");
	return fail_saying(err, -ENOENT, "Nomad gave the job up. Its last try, on %s: %.*s",
			   json_text(allocation, "NodeName"), (int)strcspn(why, "\n"), why);
}

static double index_of(const json_t *object)
{
	return json_number_value(json_object_get(object, "CreateIndex"));
}

/* Of those with that id, the newest that is no older than `least`; or NULL. */
static const json_t *find_newest(const json_t *items, const char *key, const char *id, double least)
{
	const json_t *newest = NULL;
	for (size_t i = 0; i < json_array_size(items); i++) {
		const json_t *one = json_array_get(items, i);
		if (same(json_text(one, key), id) && index_of(one) >= least)
			least = index_of(newest = one);
	}
	return newest;
}

/* Submits a job again once it has been stalled for that long. `err` says why it is. */
static int retry_after(struct batch *batch, struct slot *slot, uint64_t timeout_ms,
		       struct error *err)
{
	slot->remote.stalled_ms = slot->remote.stalled_ms ?: clock_now_ms();
	if (clock_now_ms() < slot->remote.stalled_ms + timeout_ms)
		return 0;
	if (slot->remote.submissions >= SUBMISSIONS_MAX)
		return finish(batch, slot, NULL, err);
	report_say(&batch->report, "line %" PRIu64 ": %s. Handing it in again", slot->job.line,
		   err->text);
	return purge(batch->nomad, slot->remote.id, err) ?: submit(batch, slot, err);
}

static void report_unplaced(struct batch *batch, const struct slot *slot)
{
	if (batch->nomad->has_told_unplaced ||
	    clock_now_ms() < slot->remote.since_ms + UNPLACED_NOTICE_MS)
		return;
	batch->nomad->has_told_unplaced = true;
	report_say(&batch->report,
		   "line %" PRIu64
		   " waits for a node that has raw_exec and room. See: nomad job status %s",
		   slot->job.line, slot->remote.id);
}

static int poll_job(struct batch *batch, struct slot *slot, const json_t *jobs,
		    const json_t *allocations, struct error *err)
{
	const json_t *job = find_newest(jobs, "ID", slot->remote.id, 0);
	if (!job && slot->remote.submissions < SUBMISSIONS_MAX)
		return submit(batch, slot, err);
	if (!job) {
		refuse(err, "Nomad has lost the job");
		return finish(batch, slot, NULL, err);
	}

	const json_t *allocation =
		find_newest(allocations, "JobID", slot->remote.id, index_of(job));
	const char *state = json_text(allocation, "ClientStatus");
	bool is_dead = same(json_text(job, "Status"), "dead");
	int status = 0;
	if (same(state, "complete"))
		status = collect(batch, slot, allocation, err);
	else if (is_dead)
		status = explain_failure(batch, allocation, err);
	else if (same(state, "running") && !same(slot->remote.sent_to, json_text(allocation, "ID")))
		status = send_job(batch, slot, json_text(allocation, "ID"), err);
	else if (!allocation)
		report_unplaced(batch, slot);

	/* Nomad may count a task that a drain ended as complete. That uses up none of its tries. */
	if (status == -ENOENT && is_dead && is_drained(allocation))
		slot->remote.submissions = 0;
	if (status == -EAGAIN || (status == -ENOENT && is_dead))
		return retry_after(batch, slot, status == -EAGAIN ? STALL_MS : DEAD_MS, err);
	slot->remote.stalled_ms = 0;
	return status == -ENOENT ? 0 : status;
}

static int wait_for_jobs(struct batch *batch, struct error *err)
{
	AUTO_JSON json_t *jobs = NULL, *allocations = NULL;
	struct nomad *nomad = batch->nomad;
	if (poll(&(struct pollfd){ batch->signal_fd, POLLIN }, 1, BATCH_TICK_MS) > 0)
		return 0;
	int status = list(nomad, nomad->jobs_path, &jobs, err);
	if (status == 0)
		status = list(nomad, nomad->allocations_path, &allocations, err);
	for (size_t i = 0; status == 0 && i < batch->at_once && !batch_is_interrupted(batch); i++)
		if (batch->slots[i].is_busy)
			status = poll_job(batch, &batch->slots[i], jobs, allocations, err);
	if (status == 0)
		nomad->answered_ms = clock_now_ms();
	return status == -EAGAIN && clock_now_ms() < nomad->answered_ms + OUTAGE_MS ? 0 : status;
}

/* After a failure here, the jobs go on, for a resumed batch to collect. */
static void close_nomad(struct batch *batch, bool has_failed)
{
	struct nomad *nomad = batch->nomad;
	struct error err;
	if (!nomad)
		return;
	nomad->api.signal_fd = -1;
	if (!has_failed && nomad->api.headers && purge_all(nomad, &err) < 0)
		report_say(&batch->report, "%s. Jobs named %s* may be left", err.text,
			   nomad->prefix);
	nomad_api_close(&nomad->api);
}

const struct runner NOMAD_RUNNER = {
	"nomad", AT_ONCE, open_nomad, start, wait_for_jobs, close_nomad
};
