/* The file is a line with the version, a line with the two numbers, and then packed lists's
 * entries. */
#include "workspace/run.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/lists.h"
#include "base/path.h"

#define MARK_LEAD "hutch run "
#define MARK MARK_LEAD "1\n"
#define HEADER_BYTES (sizeof(MARK "0123456789abcdef 0123456789abcdef\n") - 1)

/* A run notes that it lives more often than this, but after a crash the disk may lack the note. */
#define SILENCE_NS (INT64_C(60) * 1000000000)

void run_close(struct run *run)
{
	close_fd(&run->fd);
	pool_free(&run->pool);
	*run = RUN_CLOSED;
}

static void put_header(const struct run *run, struct text *text)
{
	text_printf(text, MARK "%016" PRIx64 " %016" PRIx64 "\n", run->baseline, run->fingerprint);
}

static int parse_header(struct run *run, const char *text)
{
	if (labelled_number(text, MARK_LEAD) > RUN_FORMAT_VERSION)
		return -EPROTO;
	char *at = (char *)after_prefix(text, MARK);
	if (!at)
		return -EINVAL;
	run->baseline = strtoull(at, &at, 16);
	run->fingerprint = strtoull(at, &at, 16);
	return *at == '\n' && at + 1 == text + HEADER_BYTES ? 0 : -EINVAL;
}

int run_parse(struct run *run, const struct text *text)
{
	int status = parse_header(run, text_string(text));
	if (status < 0)
		return status;

	/* A kill may have cut the last entry short. */
	struct text entries = { text->data + HEADER_BYTES, text->size - HEADER_BYTES };
	while (entries.size > 0 && entries.data[entries.size - 1])
		entries.size--;
	if (!lists_unpack(&run->pool, &entries, run->lists, RUN_LIST_COUNT))
		return -EINVAL;
	return run->pool.failed ? -ENOMEM : 0;
}

int run_create(struct run *run, struct store *store, struct error *err)
{
	AUTO_TEXT struct text text = { 0 };
	put_header(run, &text);
	lists_pack(run->lists, RUN_LIST_COUNT, &text);
	run->id = store_new_id(store);
	store->has_no_runs = false;
	run->fd = text.failed || run->pool.failed
			  ? -ENOMEM
			  : store_create(store, store_name(STORE_RUNNING, run->id).text);
	int status = run->fd < 0 ? run->fd : write_all(run->fd, text.data, text.size);
	if (status == 0 && flock(run->fd, LOCK_EX) < 0)
		status = -errno;
	if (status == 0)
		return 0;
	run_remove(run, store);
	return fail(err, status, "write a checkpoint in %s", store->path);
}

int run_open(struct run *run, const struct store *store, uint64_t id, struct error *err)
{
	const struct store_name name = store_name(STORE_RUNNING, id);
	AUTO_TEXT struct text text = { 0 };
	run->id = id;
	run->fd = open_exact(store->fd, name.text, O_RDWR);
	int status = run->fd < 0 ? run->fd : read_all(run->fd, LISTS_BYTES_MAX, &text);
	struct stat st;
	if (status == 0 && flock(run->fd, LOCK_SH | LOCK_NB) == 0 && fstat(run->fd, &st) == 0)
		run->ended_ns = clock_ns(st.st_mtim) + SILENCE_NS;
	return store_blame(store, name.text, status ?: run_parse(run, &text), err);
}

int run_read_baseline(struct run *run)
{
	char header[HEADER_BYTES + 1] = { 0 };
	return pread(run->fd, header, HEADER_BYTES, 0) < 0 ? -errno : parse_header(run, header);
}

int run_write_baseline(const struct run *run)
{
	AUTO_TEXT struct text text = { 0 };
	put_header(run, &text);
	if (text.failed)
		return -ENOMEM;
	return pwrite(run->fd, text.data, text.size, 0) < 0 ? -errno : 0;
}

void run_add(struct run *run, enum run_list list, const char *string)
{
	strings_add(&run->pool, &run->lists[list], pool_string(&run->pool, string));
	if (run->fd < 0)
		return;
	AUTO_TEXT struct text text = { 0 };
	struct strings lists[RUN_LIST_COUNT] = { 0 };
	lists[list] = (struct strings){ &string, 1 };
	lists_pack(lists, RUN_LIST_COUNT, &text);
	write_all(run->fd, text_string(&text), text.size);
}

void run_keep_alive(const struct run *run)
{
	futimens(run->fd, NULL);
}

void run_remove(struct run *run, const struct store *store)
{
	if (run->fd >= 0)
		unlinkat(store->fd, store_name(STORE_RUNNING, run->id).text, 0);
	close_fd(&run->fd);
}

const char *run_holder(const struct run *run, enum run_list list, const char *path)
{
	return path_holder(path, &run->lists[list]);
}

static size_t innermost(const struct run *run, enum run_list list, const char *path)
{
	size_t size = 0;
	for (size_t i = 0; i < run->lists[list].count; i++)
		if (path_within(path, run->lists[list].items[i]))
			size = max_u64(size, strlen(run->lists[list].items[i]));
	return size;
}

bool run_can_change(const struct run *run, const char *path)
{
	size_t writable = innermost(run, RUN_WRITABLE, path);
	return writable > 0 && writable >= innermost(run, RUN_GUARDED, path) &&
	       writable >= innermost(run, RUN_COPIED, path);
}
