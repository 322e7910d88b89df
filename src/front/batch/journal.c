#include "front/batch/journal.h"

#include <sys/file.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/path.h"
#include "base/random.h"

#define HEADING "hutch-batch 1 "
#define HEX_DIGITS "0123456789abcdef"

/* The batch that held the lock may have removed the file since we opened it. */
static int open_locked(const char *path)
{
	for (;;) {
		struct stat st;
		AUTO_CLOSE int fd = create_exact(AT_FDCWD, path, O_RDWR | O_APPEND, 0600);
		if (fd < 0)
			return fd;
		if (flock(fd, LOCK_EX | LOCK_NB) < 0 || fstat(fd, &st) < 0)
			return -errno;
		if (st.st_nlink > 0)
			return take_fd(&fd);
	}
}

static int cut(struct journal *journal, uint64_t size)
{
	return ftruncate(fileno(journal->lines.file), (off_t)size) < 0 ? -errno : 0;
}

static int begin(struct journal *journal)
{
	AUTO_POOL struct pool pool = { 0 };
	if (!journal->run[0])
		snprintf(journal->run, sizeof(journal->run), "%s",
			 random_hex(&pool, JOURNAL_RUN_DIGITS / 2));
	const char *heading = pool_printf(&pool, HEADING "%s\n", journal->run);
	if (pool.failed)
		return -ENOMEM;
	return cut(journal, 0) ?: write_all(fileno(journal->lines.file), heading, strlen(heading));
}

/* A kill may have torn the last line. A job whose line is damaged runs again. */
static int index_results(struct journal *journal, const char *folder)
{
	struct lines *lines = &journal->lines;
	uint64_t first = lines->end;
	int status;
	lines->bytes_max = KEY_DIGITS;
	while ((status = lines_next(lines)) > 0 && lines->is_whole)
		journal->earlier_count++;
	if (status < 0 || (status = cut(journal, lines->start)) < 0 ||
	    (status = table_open(&journal->offsets, folder, journal->earlier_count)) < 0)
		return status;
	status = lines_seek(lines, first);
	while (status == 0 && (status = lines_next(lines)) > 0) {
		struct key key = { 0 };
		status = 0;
		if (strspn(lines->text.data, HEX_DIGITS) != KEY_DIGITS)
			continue;
		memcpy(key.text, lines->text.data, KEY_DIGITS);
		status = table_put(&journal->offsets, &key, (int64_t)lines->start + KEY_DIGITS);
	}
	return status;
}

int journal_open(struct journal *journal, const char *path, bool is_fresh, struct error *err)
{
	AUTO_POOL struct pool pool = { 0 };
	struct lines *lines = &journal->lines;
	AUTO_CLOSE int fd = open_locked(path);
	if (fd == -EWOULDBLOCK)
		return refuse(
			err,
			"this batch is running already, from this folder and with these options");
	if (fd < 0 || !(lines->file = fdopen(fd, "r")))
		return fail(err, fd < 0 ? fd : -errno, "open %s", path);
	take_fd(&fd);

	lines->bytes_max = KIB;
	int status = lines_next(lines);
	if (status < 0)
		return fail(err, status, "read %s", path);
	const char *run = after_prefix(lines->text.data, HEADING);
	if (run && lines->is_whole && strspn(run, HEX_DIGITS) == JOURNAL_RUN_DIGITS)
		memcpy(journal->run, run, JOURNAL_RUN_DIGITS);
	else if (lines->is_whole && !is_fresh)
		return refuse(err, "%s is damaged, or from a later hutch. To start again: --fresh",
			      path);

	journal->path = path;
	journal->is_resumed = journal->run[0] && !is_fresh;
	status = journal->is_resumed ? index_results(journal, path_parent(&pool, path))
				     : begin(journal);
	return status < 0 ? fail(err, status, "prepare %s", path) : 0;
}

int journal_find(struct journal *journal, const struct key *key, json_t **record, struct error *err)
{
	struct lines *lines = &journal->lines;
	*record = NULL;
	int64_t offset = table_get(&journal->offsets, key);
	if (offset == 0)
		return 0;
	lines->bytes_max = RECORD_BYTES_MAX;
	int status = offset < 0 ? (int)offset : lines_seek(lines, (uint64_t)offset);
	if (status == 0)
		status = lines_next(lines);
	if (status < 0)
		return fail(err, status, "read %s", journal->path);
	*record = record_parse(lines->text.data, lines->text.size);
	return 0;
}

int journal_add(struct journal *journal, const struct key *key, const json_t *record,
		struct error *err)
{
	AUTO_TEXT struct text line = { 0 };
	text_printf(&line, "%s ", key->text);
	record_put(&line, record, 0);
	text_put(&line, "\n");
	int status = line.failed ? -ENOMEM
				 : write_all(fileno(journal->lines.file), line.data, line.size);
	return status < 0 ? fail(err, status, "save a result in %s", journal->path) : 0;
}

void journal_close(struct journal *journal, bool is_finished)
{
	if (is_finished && journal->path)
		unlink(journal->path);
	lines_close(&journal->lines);
	close_fd(&journal->offsets.fd);
}
