#include "front/batch/source.h"

#include <ctype.h>
#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/fd.h"
#include "front/batch/job.h"
#include "front/batch/tempfile.h"

#define BOM "\xef\xbb\xbf"

const char *source_file_path(struct pool *pool, int fd)
{
	struct stat st;
	char path[PATH_MAX];
	if (fstat(fd, &st) < 0 || !S_ISREG(st.st_mode) || st.st_nlink == 0 ||
	    !realpath(pool_printf(pool, "/proc/self/fd/%d", fd), path))
		return NULL;
	return pool_string(pool, path);
}

int source_next(struct source *source)
{
	int status;
	while ((status = lines_next(&source->lines)) > 0) {
		const struct text *text = &source->lines.text;
		const char *start = text->data, *end = start + text->size;
		if (text->size <= JOB_LINE_BYTES_MAX) {
			start = after_prefix(start, BOM) ?: start;
			while (end > start && isspace((unsigned char)end[-1]))
				end--;
		}
		source->number++;
		source->bytes = start;
		source->size = (size_t)(end - start);
		if (source->size > 0)
			break;
	}
	return status;
}

static bool is_utf16(int fd)
{
	char start[3] = "";
	return pread(fd, start, 2, 0) == 2 && (same(start, "\xff\xfe") || same(start, "\xfe\xff"));
}

/* Whether the first line opens a list of jobs, or one job that goes on below. */
static bool is_one_document(struct source *source)
{
	if (source_next(source) <= 0 || source->size > JOB_LINE_BYTES_MAX)
		return false;
	const char *at = source->bytes + strspn(source->bytes, " \t");
	if (!strchr("[{", at[0]) || !at[0])
		return false;
	const char *next = at + 1 + strspn(at + 1, " \t\r");
	return !next[0] || (at[0] == '[' && next[0] == '{');
}

static int count_jobs(struct source *source)
{
	int status = lines_seek(&source->lines, 0);
	while (status >= 0 && (status = source_next(source)) > 0) {
		source->count++;
		if (!source->path)
			source->name = table_key(source->name.text, source->bytes, source->size);
	}
	if (source->path)
		source->name = table_key("path", source->path, strlen(source->path));
	source->number = 0;
	return status ?: lines_seek(&source->lines, 0);
}

int source_open(struct source *source, struct pool *pool, const char *typed, const char *folder,
		struct error *err)
{
	const char *name = same(typed, "-") ? "standard input" : typed;
	AUTO_CLOSE int fd = open_trusted(AT_FDCWD, typed, O_RDONLY);
	int from_fd = same(typed, "-") ? STDIN_FILENO : fd;
	if (from_fd < 0)
		return fail(err, from_fd, "open %s", name);
	source->path = source_file_path(pool, from_fd);

	AUTO_CLOSE int copy_fd = tempfile_open(folder, err);
	if (copy_fd < 0)
		return copy_fd;
	int64_t size = copy_some(from_fd, copy_fd, SOURCE_BYTES_MAX + 1);
	if (size < 0 || (uint64_t)size > SOURCE_BYTES_MAX)
		return fail(err, size < 0 ? (int)size : -EFBIG, "take a copy of %s", name);
	if (is_utf16(copy_fd))
		return refuse(err, "%s is UTF-16. Save it as UTF-8", name);
	source->lines = (struct lines){ fdopen(copy_fd, "r"), JOB_LINE_BYTES_MAX };
	if (!source->lines.file)
		return fail(err, -errno, "read %s", name);
	take_fd(&copy_fd);
	if (lines_seek(&source->lines, 0) == 0 && is_one_document(source))
		return refuse(
			err,
			"%s is one JSON document, and a batch is JSON Lines: each job on a line of its own. To convert it: jq -c '%s'",
			name, memchr(source->bytes, '[', source->size) ? ".[]" : ".");
	source->number = 0;
	int status = count_jobs(source);
	return status < 0 ? fail(err, status, "read %s", name) : 0;
}
