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
#include "base/path.h"
#include "front/batch/batch.h"
#include "front/batch/job_archive.h"
#include "front/batch/nomad_api.h"
#include "front/batch/task.h"
#include "front/batch/task_spec.h"

#define AT_ONCE 64
#define SUBMISSIONS_MAX 2 /* the second is for a result that was lost with its node */
#define SETTLE_MS 2000    /* before a dead job counts as given up */
#define TROUBLE_MS 45000  /* longer than Nomad takes to miss a node */
#define OUTAGE_MS 120000
#define UNPLACED_NOTICE_MS 15000
#define LOG_BYTES_MAX MIB

struct nomad {
	struct nomad_api api;
	const char *prefix;
	uint64_t answered_ms;
	bool has_told_notices, has_told_unplaced;
};

static const char *job_id(struct pool *pool, const struct batch *batch, const struct slot *slot)
{
	return pool_printf(pool, "%s%s", batch->nomad->prefix, slot->key.text);
}

static int purge(struct nomad *nomad, const char *id, struct error *err)
{
	AUTO_POOL struct pool pool = { 0 };
	const char *path = pool_printf(&pool, "job/%s?purge=true", nomad_api_escape(&pool, id));
	return pool_check(&pool, err)
		       ?: nomad_api_call(&nomad->api, "DELETE", path, NULL, NULL, err);
}

static int list_jobs(struct nomad *nomad, json_t **jobs, struct error *err)
{
	AUTO_POOL struct pool pool = { 0 };
	const char *path = pool_printf(&pool, "jobs?prefix=%s", nomad->prefix);
	return pool_check(&pool, err) ?: nomad_api_call(&nomad->api, "GET", path, NULL, jobs, err);
}

static int list_allocations(struct nomad *nomad, json_t **allocations, struct error *err)
{
	AUTO_POOL struct pool pool = { 0 };
	const char *filter = pool_printf(&pool, "JobID contains \"%s\"", nomad->prefix);
	const char *path = pool_printf(&pool, "allocations?task_states=false&filter=%s",
				       nomad_api_escape(&pool, filter));
	return pool_check(&pool, err)
		       ?: nomad_api_call(&nomad->api, "GET", path, NULL, allocations, err);
}

static int purge_all(struct nomad *nomad, struct error *err)
{
	AUTO_JSON json_t *jobs = NULL;
	int status = list_jobs(nomad, &jobs, err);
	for (size_t i = 0; status == 0 && i < json_array_size(jobs); i++) {
		const char *id = json_text(json_array_get(jobs, i), "ID");
		status = after_prefix(id, nomad->prefix) ? purge(nomad, id, err) : 0;
	}
	return status;
}

static int open_nomad(struct batch *batch, struct error *err)
{
	AUTO_JSON json_t *jobs = NULL;
	struct nomad *nomad = batch->nomad = pool_alloc(&batch->pool, sizeof(*nomad));
	if (!nomad)
		return pool_check(&batch->pool, err);
	nomad->prefix = pool_printf(&batch->pool, "hutch-%s-", batch->journal.run);
	nomad->answered_ms = clock_now_ms();
	if (pool_check(&batch->pool, err) < 0 ||
	    nomad_api_open(&nomad->api, batch->signal_fd, err) < 0)
		return err->code;
	return batch->journal.is_resumed ? list_jobs(nomad, &jobs, err) : purge_all(nomad, err);
}

/* The result is saved before the cluster forgets it. A failed purge is made up for at the end. */
static int finish(struct batch *batch, struct slot *slot, json_t *record, struct error *err)
{
	AUTO_POOL struct pool pool = { 0 };
	const char *id = job_id(&pool, batch, slot);

	/* A signal may have ended tar or a request too, and such an end is no result. */
	if ((!record || same(json_text(record, "outcome"), "error")) &&
	    batch_is_interrupted(batch)) {
		json_decref(record);
		return fail(err, -EINTR, "go on");
	}
	int status =
		record ? batch_finish(batch, slot, record, err) : batch_refuse(batch, slot, err);
	if (status == 0)
		purge(batch->nomad, id, &(struct error){ 0 });
	return status;
}

static int make_order(struct batch *batch, const struct slot *slot, struct order *order,
		      struct error *err)
{
	struct nomad *nomad = batch->nomad;
	if (order_make(order, &slot->job, batch->output_bytes, err) < 0)
		return err->code;
	for (size_t i = 0; !nomad->has_told_notices && i < order->policy.notices.count; i++)
		report_say(&batch->report, "%s", order->policy.notices.items[i]);
	nomad->has_told_notices |= order->policy.notices.count > 0;
	if (order->policy.network.secret_count > 0 && nomad_api_is_exposed(&nomad->api))
		return refuse(err,
			      "a --secret would cross the network in the clear. Give NOMAD_ADDR "
			      "an https:// address");
	return 0;
}

/* Nomad takes a job that it has already as no change. One that doesn't arrive is sent again. */
static int submit(struct batch *batch, struct slot *slot, struct error *err)
{
	AUTO_ORDER struct order order = { 0 };
	if (make_order(batch, slot, &order, err) < 0)
		return finish(batch, slot, NULL, err);
	AUTO_JSON json_t *spec = nomad_spec(job_id(&order.policy.pool, batch, slot), &order.policy);
	if (!spec || order.policy.pool.failed)
		return fail(err, -ENOMEM, "describe a job");
	slot->remote.since_ms = clock_now_ms();
	slot->remote.troubled_ms = 0;
	int status = nomad_api_call(&batch->nomad->api, "POST", "jobs?", spec, NULL, err);
	slot->remote.submissions += status == 0;
	return status;
}

static int start(struct batch *batch, struct slot *slot, struct error *err)
{
	int status = submit(batch, slot, err);
	return status == -EAGAIN ? 0 : status;
}

static int fetch_text(struct batch *batch, const char *allocation, const char *file, uint64_t most,
		      struct text *text, struct error *err)
{
	AUTO_CLOSE int fd = unlinked_file(batch->folder);
	if (fd < 0)
		return fail(err, fd, "make a file in %s", batch->folder);
	if (nomad_api_fetch(&batch->nomad->api, allocation, file, fd, most, err) < 0)
		return err->code;
	int status = lseek(fd, 0, SEEK_SET) < 0 ? -errno : read_all(fd, most, text);
	return status < 0 ? fail(err, status, "read %s", file) : 0;
}

static int pack(const struct batch *batch, struct order *order, int fd, struct error *err)
{
	struct strings left = { 0 };
	if (order->shared.count == 0)
		return 0;
	for (size_t i = 0; i < batch->own_files.count; i++)
		order_find_unnamed(order, batch->own_files.items[i], &left);
	return pool_check(&order->policy.pool, err)
		       ?: job_archive_pack(&order->view, &order->shared, &left, fd, err);
}

/* The files are packed only now, so that none waits here, and each try starts afresh. */
static int feed(struct batch *batch, struct slot *slot, const char *allocation, struct error *err)
{
	AUTO_ORDER struct order order = { 0 };
	AUTO_TEXT struct text text = { 0 }, start = { 0 };
	int status = fetch_text(batch, allocation, TASK_NAME "/" TASK_READY, 0, &text, err);
	if (status < 0)
		return status == -ENOENT ? 0 : status;
	AUTO_CLOSE int fd = unlinked_file(batch->folder);
	if (fd < 0)
		return fail(err, fd, "make a file in %s", batch->folder);
	if (make_order(batch, slot, &order, err) < 0 || pack(batch, &order, fd, err) < 0)
		return finish(batch, slot, NULL, err);

	record_put(&text, order.json, 0);
	text_printf(&start, TASK_HEADING "%s", (uint64_t)text.size,
		    (uint64_t)lseek(fd, 0, SEEK_END), text_string(&text));
	if (text.failed || start.failed)
		return fail(err, -ENOMEM, "describe a job");
	if (nomad_feed(&batch->nomad->api, allocation, &start, fd, err) < 0)
		return err->code;
	snprintf(slot->remote.fed, sizeof(slot->remote.fed), "%s", allocation);
	return 0;
}

static int bring_back(struct batch *batch, const struct slot *slot, const char *allocation,
		      json_t *record, struct error *err)
{
	AUTO_ORDER struct order order = { 0 };
	AUTO_CLOSE int fd = unlinked_file(batch->folder);
	if (fd < 0)
		return fail(err, fd, "make a file in %s", batch->folder);
	int status = nomad_api_fetch(&batch->nomad->api, allocation, TASK_NAME "/" TASK_CHANGES, fd,
				     JOB_ARCHIVE_BYTES_MAX, err);
	if (status < 0)
		return status == -ENOENT && same(json_text(record, "outcome"), "error") ? 0
											: status;
	if (lseek(fd, 0, SEEK_END) > 0 && (make_order(batch, slot, &order, err) < 0 ||
					   job_archive_apply(&order.view, fd, err) < 0))
		record_spoil(record, err->text);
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
	return bring_back(batch, slot, id, record, err)
		       ?: finish(batch, slot, json_incref(record), err);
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
static const json_t *find_newest(const json_t *list, const char *key, const char *id, double least)
{
	const json_t *newest = NULL;
	for (size_t i = 0; i < json_array_size(list); i++) {
		const json_t *one = json_array_get(list, i);
		if (same(json_text(one, key), id) && index_of(one) >= least)
			least = index_of(newest = one);
	}
	return newest;
}

/* `err` says what the trouble is. */
static int endure(struct batch *batch, struct slot *slot, const char *id, uint64_t timeout_ms,
		  struct error *err)
{
	slot->remote.troubled_ms = slot->remote.troubled_ms ?: clock_now_ms();
	if (clock_now_ms() < slot->remote.troubled_ms + timeout_ms)
		return 0;
	if (slot->remote.submissions >= SUBMISSIONS_MAX)
		return finish(batch, slot, NULL, err);
	report_say(&batch->report, "line %" PRIu64 ": %s. Handing it in again", slot->job.line,
		   err->text);
	return purge(batch->nomad, id, err) ?: submit(batch, slot, err);
}

static void tell_unplaced(struct batch *batch, const struct slot *slot, const char *id)
{
	if (batch->nomad->has_told_unplaced ||
	    clock_now_ms() < slot->remote.since_ms + UNPLACED_NOTICE_MS)
		return;
	batch->nomad->has_told_unplaced = true;
	report_say(&batch->report,
		   "line %" PRIu64
		   " waits for a node that has raw_exec and room. See: nomad job status %s",
		   slot->job.line, id);
}

static int tend(struct batch *batch, struct slot *slot, const json_t *jobs,
		const json_t *allocations, struct error *err)
{
	AUTO_POOL struct pool pool = { 0 };
	const char *id = job_id(&pool, batch, slot);
	const json_t *job = find_newest(jobs, "ID", id, 0);
	if (!job && slot->remote.submissions < SUBMISSIONS_MAX)
		return submit(batch, slot, err);
	if (!job) {
		refuse(err, "Nomad has lost the job");
		return finish(batch, slot, NULL, err);
	}

	const json_t *allocation = find_newest(allocations, "JobID", id, index_of(job));
	const char *state = json_text(allocation, "ClientStatus");
	bool is_complete = same(state, "complete"),
	     is_dead = same(json_text(job, "Status"), "dead");
	int status = 0;
	if (is_complete)
		status = collect(batch, slot, allocation, err);
	else if (is_dead)
		status = explain_failure(batch, allocation, err);
	else if (same(state, "running") && !same(slot->remote.fed, json_text(allocation, "ID")))
		status = feed(batch, slot, json_text(allocation, "ID"), err);
	else if (!allocation)
		tell_unplaced(batch, slot, id);

	/* Nomad may count a task that a drain ended as complete. That uses up none of its tries. */
	if (status == -ENOENT && is_dead && is_drained(allocation))
		slot->remote.submissions = 0;
	if (status == -EAGAIN || (status == -ENOENT && is_dead))
		return endure(batch, slot, id, status == -EAGAIN ? TROUBLE_MS : SETTLE_MS, err);
	slot->remote.troubled_ms = 0;
	return status == -ENOENT ? 0 : status;
}

static int wait_for_jobs(struct batch *batch, struct error *err)
{
	AUTO_JSON json_t *jobs = NULL, *allocations = NULL;
	struct nomad *nomad = batch->nomad;
	if (poll(&(struct pollfd){ batch->signal_fd, POLLIN }, 1, BATCH_TICK_MS) > 0)
		return 0;
	int status = list_jobs(nomad, &jobs, err) ?: list_allocations(nomad, &allocations, err);
	for (size_t i = 0; status == 0 && i < batch->at_once && !batch_is_interrupted(batch); i++)
		if (batch->slots[i].is_busy)
			status = tend(batch, &batch->slots[i], jobs, allocations, err);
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
