#include "workspace/expiry.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/path.h"
#include "base/tree.h"
#include "base/walk.h"
#include "workspace/bounds.h"
#include "workspace/record.h"

#define NS_PER_MINUTE (INT64_C(60) * 1000000000)
#define AGE_NS (NS_PER_MINUTE * 60 * 24 * BOUND_AGE_DAYS)
#define SWEEP_EVERY_NS (60 * NS_PER_MINUTE)
#define SWEEP_EVERY_BYTES (512 * MIB)
#define HOLE_BYTES_MIN (64 * KIB)
#define COUNTERS STORE_ALL "/.tally"

struct sweep {
	struct pool pool;
	struct store *store;
	int64_t cutoff_ns;
	bool is_dry;
	struct text needed; /* an array of contents */
	bool is_in_use;     /* something in it outlasts the cutoff */
	bool is_in_doubt;   /* something can't be read, so no content may go */
	uint64_t freed;
};

static bool has_id(const uint64_t *ids, uint64_t id)
{
	while (*ids && *ids != id)
		ids++;
	return *ids;
}

/* The latest, and the baselines. NULL if they can't be told. */
static const uint64_t *find_needed_manifests(struct store *store, struct pool *pool,
					     const uint64_t *all)
{
	struct error err;
	uint64_t *ids = store_list(store, pool, STORE_RUNNING, &err);
	size_t count = 0;
	for (; ids && ids[count]; count++) {
		AUTO_RUN struct run run = RUN_CLOSED;
		if (run_open(&run, store, ids[count], &err) < 0 || run.baseline == 0)
			return NULL;
		ids[count] = run.baseline;
	}
	if (!ids || !(ids = pool_grow(pool, ids, count, sizeof(*ids))))
		return NULL;
	for (; *all; all++)
		ids[count] = *all;
	return ids;
}

void expiry_drop_manifests(struct store *store)
{
	AUTO_POOL struct pool pool = { 0 };
	const uint64_t *all = store_list(store, &pool, STORE_MANIFEST, &(struct error){ 0 });
	const uint64_t *needed =
		all && all[0] && all[1] ? find_needed_manifests(store, &pool, all) : NULL;
	for (; needed && *all; all++)
		if (!has_id(needed, *all))
			unlinkat(store->fd, store_name(STORE_MANIFEST, *all).text, 0);
}

static void remove_file(struct sweep *sweep, const char *name)
{
	uint64_t bytes = walk_size(sweep->store->fd, name);
	if (sweep->is_dry || unlinkat(sweep->store->fd, name, 0) == 0)
		sweep->freed += bytes;
}

static void need(struct sweep *sweep, const struct entry *entry)
{
	if ((entry->flags & ENTRY_KEPT) && entry->content.size > 0)
		text_add(&sweep->needed, (const char *)&entry->content, sizeof(entry->content));
}

static int need_manifest(struct sweep *sweep, const char *name)
{
	AUTO_MANIFEST struct manifest manifest = { 0 };
	int status = store_load_manifest(sweep->store, name, &manifest, &(struct error){ 0 });
	sweep->is_in_doubt |= status < 0 && status != -ENOENT && status != -EINVAL;
	FOR_EACH_FOLDER (folder, &manifest)
		FOR_EACH_FILE (file, folder)
			need(sweep, &file->entry);
	return status;
}

static const uint64_t *list(struct sweep *sweep, const char *kind)
{
	static const uint64_t NONE = 0;
	const uint64_t *ids = store_list(sweep->store, &sweep->pool, kind, &(struct error){ 0 });
	sweep->is_in_doubt |= !ids;
	return ids ?: &NONE;
}

/* Returns its time, or 0 if there is none. */
static int64_t load_record(struct sweep *sweep, const char *kind, uint64_t id,
			   struct record *record)
{
	int status = record_load(record, sweep->store, kind, id, &(struct error){ 0 });
	sweep->is_in_doubt |= status < 0 && status != -EINVAL && status != -ENOENT;
	return record->time_ns;
}

static void need_record(struct sweep *sweep, const struct record *record)
{
	for (size_t i = 0; i < record->count; i++) {
		need(sweep, &record->changes[i].old);
		need(sweep, &record->changes[i].new);
	}
}

/* An undo can be reversed for as long as a run can. */
static void sweep_records(struct sweep *sweep)
{
	for (const uint64_t *id = list(sweep, STORE_RUNS); *id; id++) {
		AUTO_RECORD struct record run = { 0 }, undone = { 0 };
		if (load_record(sweep, STORE_UNDONE, *id, &undone) < sweep->cutoff_ns &&
		    (int64_t)*id < sweep->cutoff_ns && !sweep->is_in_doubt) {
			remove_file(sweep, store_name(STORE_UNDONE, *id).text);
			remove_file(sweep, store_name(STORE_RUNS, *id).text);
			continue;
		}
		sweep->is_in_use = true;
		load_record(sweep, STORE_RUNS, *id, &run);
		need_record(sweep, &run);
		need_record(sweep, &undone);
	}
}

static void sweep_snapshots(struct sweep *sweep)
{
	struct strings names = { 0 };
	AUTO_CLOSE int fd = open_exact(sweep->store->fd, STORE_SNAPSHOTS, O_PATH);
	sweep->is_in_doubt |= fd != -ENOENT && tree_list(&sweep->pool, fd, &names) < 0;
	for (size_t i = 0; i < names.count; i++) {
		AUTO_TEXT struct text target = { 0 };
		sweep->is_in_doubt |= tree_read(fd, names.items[i], PATH_MAX, &target) < 0;
		if (need_manifest(sweep, text_string(&target)) != -ENOENT)
			sweep->is_in_use = true;
		else if (!sweep->is_dry && !sweep->is_in_doubt)
			unlinkat(fd, names.items[i], 0);
	}
}

static int compare_contents(const void *left, const void *right)
{
	const struct content *a = left, *b = right;
	if (a->pack != b->pack)
		return a->pack < b->pack ? -1 : 1;
	return (a->offset > b->offset) - (a->offset < b->offset);
}

/* A hole leaves the offsets of what stays as they are. */
static void punch(struct sweep *sweep, int fd, uint64_t from, uint64_t to)
{
	if (from + HOLE_BYTES_MIN > to)
		return;
	from = (from + HOLE_BYTES_MIN - 1) / HOLE_BYTES_MIN * HOLE_BYTES_MIN;
	to -= to % HOLE_BYTES_MIN;
	off_t data = lseek(fd, (off_t)from, SEEK_DATA);
	if (data >= 0 && (uint64_t)data < to &&
	    (sweep->is_dry || fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, data,
					(off_t)to - data) == 0))
		sweep->freed += to - (uint64_t)data;
}

static void sweep_packs(struct sweep *sweep)
{
	const uint64_t *ids = list(sweep, STORE_PACKS);
	struct content *needed = (void *)sweep->needed.data;
	size_t count = sweep->needed.size / sizeof(*needed), at = 0;
	if (sweep->is_in_doubt || sweep->needed.failed)
		return;
	if (count > 0)
		qsort(needed, count, sizeof(*needed), compare_contents);
	for (; *ids; ids++) {
		const struct store_name name = store_name(STORE_PACKS, *ids);
		while (at < count && needed[at].pack < *ids)
			at++;
		if (at == count || needed[at].pack != *ids) {
			remove_file(sweep, name.text);
			continue;
		}
		AUTO_CLOSE int fd = open_exact(sweep->store->fd, name.text, O_RDWR);
		uint64_t end = 0;
		for (; at < count && needed[at].pack == *ids; at++) {
			punch(sweep, fd, end, needed[at].offset);
			end = max_u64(end, needed[at].offset + needed[at].size);
		}
		struct stat st;
		if (fstat(fd, &st) == 0)
			punch(sweep, fd, end, (uint64_t)st.st_size);
	}
}

/* A run makes a file in its store, so the folder's mtime tells when that was last used. */
static void sweep_store(struct sweep *sweep, int all_fd, const char *name)
{
	struct stat st;
	if (flock(sweep->store->fd, LOCK_EX | LOCK_NB) < 0 || fstat(sweep->store->fd, &st) < 0)
		return;
	uint64_t bytes = walk_size(all_fd, name);
	sweep->is_in_use = clock_ns(st.st_mtim) >= sweep->cutoff_ns || *list(sweep, STORE_RUNNING);
	sweep_records(sweep);
	sweep_snapshots(sweep);
	if (!sweep->is_in_use && !sweep->is_in_doubt) {
		if (sweep->is_dry || tree_remove(all_fd, name) == 0)
			sweep->freed = bytes;
		return;
	}
	for (const uint64_t *id = list(sweep, STORE_MANIFEST); *id; id++)
		need_manifest(sweep, store_name(STORE_MANIFEST, *id).text);
	sweep_packs(sweep);
}

static uint64_t sweep_all(int all_fd, int64_t age_ns, bool is_dry)
{
	AUTO_POOL struct pool pool = { 0 };
	struct strings names = { 0 };
	uint64_t freed = 0;
	tree_list(&pool, all_fd, &names);
	for (size_t i = 0; i < names.count; i++) {
		AUTO_STORE struct store store = { .path = names.items[i] };
		store.fd = open_exact(all_fd, names.items[i], O_RDONLY | O_DIRECTORY);
		struct sweep sweep = { .store = &store,
				       .cutoff_ns = clock_real_ns() - age_ns,
				       .is_dry = is_dry };
		sweep_store(&sweep, all_fd, names.items[i]);
		freed += sweep.freed;
		text_free(&sweep.needed);
		pool_free(&sweep.pool);
	}
	return freed;
}

uint64_t expiry_sweep(const char *state_folder, uint64_t age_ms, bool is_dry)
{
	AUTO_POOL struct pool pool = { 0 };
	AUTO_CLOSE int all_fd =
		open_exact(AT_FDCWD, path_join(&pool, state_folder, STORE_ALL), O_PATH);
	if (all_fd < 0)
		return 0;

	/* The age is halved until the rest fits. */
	uint64_t bytes = walk_size(all_fd, "."), freed = 0;
	int64_t age_ns =
		age_ms > 0 && age_ms < AGE_NS / 1000000 ? (int64_t)age_ms * 1000000 : AGE_NS;
	do {
		freed = (is_dry ? 0 : freed) + sweep_all(all_fd, age_ns, is_dry);
		age_ns /= 2;
	} while (excess(bytes, freed) > BOUND_STORES_BYTES && age_ns > NS_PER_MINUTE);
	return freed;
}

void expiry_note(const char *state_folder, uint64_t stored_bytes)
{
	AUTO_POOL struct pool pool = { 0 };
	AUTO_CLOSE int fd =
		stored_bytes == 0 ? -1
				  : create_exact(AT_FDCWD, path_join(&pool, state_folder, COUNTERS),
						 O_RDWR, 0600);
	struct {
		int64_t swept_ns;
		uint64_t bytes;
	} counters = { clock_real_ns() };
	if (fd < 0 || pread(fd, &counters, sizeof(counters), 0) < 0)
		return;
	counters.bytes += stored_bytes;
	bool is_due = counters.bytes > SWEEP_EVERY_BYTES ||
		      llabs(clock_real_ns() - counters.swept_ns) > SWEEP_EVERY_NS;
	if (is_due) {
		counters.swept_ns = clock_real_ns();
		counters.bytes = 0;
	}
	if (pwrite(fd, &counters, sizeof(counters), 0) > 0 && is_due)
		expiry_sweep(state_folder, 0, false);
}
