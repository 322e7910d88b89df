#include "changes/mount/summary.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/tree.h"
#include "changes/mount/layer_watch.h"

#define SUMMARY "summary-1" /* with the version of its format */
#define TAKEN SUMMARY ".old"

/* For so long, the survey's word on the host is about as fresh as a review's would be. */
#define SURVEY_HOLDS_MS 1000

/* None is ever dropped. */
static size_t count_risky_paths(const struct layer *layer)
{
	size_t count = 0;
	const char *key;
	json_t *value;
	json_object_foreach (layer->metadata, key, value)
		count += after_prefix(key, LAYER_RISKY) != NULL;
	return count;
}

/* What a review reads besides the files. */
static const char *describe_records(struct pool *pool, const struct layer *layer)
{
	struct stat stamps, configs;
	if (tree_stat(layer->data_fd, LAYER_STAMPS, &stamps) < 0 ||
	    tree_stat(layer->data_fd, LAYER_CONFIGS, &configs) < 0)
		return NULL;
	return pool_printf(pool, "%ju %" PRId64 " %ju %" PRId64 " %zu", (uintmax_t)stamps.st_ino,
			   clock_ns(stamps.st_ctim), (uintmax_t)configs.st_ino,
			   clock_ns(configs.st_ctim), count_risky_paths(layer));
}

void summary_save(const struct layer *layer, int64_t began_ns, const char *report)
{
	AUTO_POOL struct pool pool = { 0 };
	json_auto_t *summary = json_object();
	const char *records = describe_records(&pool, layer);
	records_set(&pool, summary, "began", pool_printf(&pool, "%" PRId64, began_ns));
	records_set(&pool, summary, "ended", pool_printf(&pool, "%" PRId64, clock_coarse_ns()));
	records_set(&pool, summary, "records", records ?: "");
	records_set(&pool, summary, "report", report);
	unlinkat(layer->fd, TAKEN, 0);
	if (!pool.failed)
		records_save(layer->fd, SUMMARY, summary, false, &(struct error){ 0 });
}

static int64_t time_in(const json_t *summary, const char *key)
{
	return strtoll(records_get(summary, key) ?: "0", NULL, 10);
}

static bool has_same_records(const json_t *saved, const struct layer *layer)
{
	AUTO_POOL struct pool pool = { 0 };
	const char *records = describe_records(&pool, layer);
	return records && !pool.failed && same(records, records_get(saved, "records") ?: "");
}

void summary_take(struct summary *summary, const struct layer *layer, struct host_ctimes host,
		  const int *mount_fds)
{
	if (renameat(layer->fd, SUMMARY, layer->fd, TAKEN) < 0)
		return;
	summary->saved = records_load(layer->fd, TAKEN, &(struct error){ 0 });
	summary->taken_ms = clock_now_ms();

	/* If the clock has been set back, a new file seems old. */
	if (host.newest_ns < time_in(summary->saved, "began") &&
	    time_in(summary->saved, "ended") <= layer->began_ns &&
	    has_same_records(summary->saved, layer))
		summary->watch_fd = layer_watch_start(layer, mount_fds);
}

const char *summary_put_back(const struct summary *summary, const struct layer *layer)
{
	if (clock_now_ms() >= summary->taken_ms + SURVEY_HOLDS_MS ||
	    !layer_watch_is_quiet(summary->watch_fd, layer, time_in(summary->saved, "ended")) ||
	    !has_same_records(summary->saved, layer))
		return NULL;
	renameat(layer->fd, TAKEN, layer->fd, SUMMARY);
	return records_get(summary->saved, "report");
}
