#include "front/batch/report.h"

#include <inttypes.h>
#include <limits.h>
#include <poll.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "front/batch/lines.h"
#include "front/cli/cli.h"

#define REDRAW_MS 100
#define LOG_LINE_MS 10000 /* off a terminal */
#define BAR "===================="
#define BAR_WIDTH (sizeof(BAR) - 1)

static void erase(struct report *report)
{
	if (report->is_drawn)
		dprintf(STDERR_FILENO, "\r\033[K");
	report->is_drawn = false;
}

static void show(struct report *report, bool is_last)
{
	AUTO_TEXT struct text line = { 0 };
	uint64_t now_ms = clock_now_ms(), ran = report->done - report->earlier;
	text_put(&line, report->has_bar ? "\rhutch: " : "hutch: ");
	if (report->has_bar)
		text_printf(&line, "[%-*.*s] ", (int)BAR_WIDTH,
			    (int)(report->done * BAR_WIDTH / max_u64(report->total, 1)), BAR);
	text_printf(&line, "%" PRIu64 " of %" PRIu64 " jobs done, %" PRIu64 " failed", report->done,
		    report->total, report->failed);
	if (ran > 0 && !is_last) {
		uint64_t left_s =
			(now_ms - report->began_ms) * (report->total - report->done) / ran / 1000;
		text_printf(&line, ", %" PRIu64 ":%02" PRIu64 " left", left_s / 60, left_s % 60);
	}
	report->is_drawn = report->has_bar && !is_last;
	text_printf(&line, "%s%s", report->has_bar ? "\033[K" : "", report->is_drawn ? "" : "\n");
	write_all(STDERR_FILENO, text_string(&line), line.size);
	report->shown_ms = now_ms;
}

void report_begin(struct report *report, uint64_t total, int signal_fd)
{
	struct stat st;
	report->signal_fd = signal_fd;
	report->total = total;
	report->began_ms = report->shown_ms = clock_now_ms();
	report->has_bar = isatty(STDERR_FILENO);
	report->goes_to_terminal = isatty(STDOUT_FILENO);
	report->goes_to_file = fstat(STDOUT_FILENO, &st) == 0 && S_ISREG(st.st_mode);
}

void report_tick(struct report *report)
{
	if ((report->has_bar && !report->is_drawn) ||
	    clock_now_ms() >= report->shown_ms + (report->has_bar ? REDRAW_MS : LOG_LINE_MS))
		show(report, false);
}

void report_say(struct report *report, const char *format, ...)
{
	AUTO_POOL struct pool pool = { 0 };
	va_list args;
	va_start(args, format);
	erase(report);
	console_say(pool_vprintf(&pool, format, args));
	va_end(args);
}

void report_end(struct report *report)
{
	show(report, true);
	close_fd(&report->printed.fd);
}

/* A kill may have torn the last line. One that is not ours is left, and ended. */
static int mend(const struct lines *lines)
{
	if (strncmp(lines->text.data, RECORD_START,
		    min_u64(lines->text.size, strlen(RECORD_START))) != 0)
		return write_all(STDOUT_FILENO, "\n", 1);
	return ftruncate(STDOUT_FILENO, (off_t)lines->start) < 0 ? -errno : 0;
}

static int note_lines(struct report *report, struct lines *lines, const char *folder)
{
	uint64_t count = 0;
	int status;
	while ((status = lines_next(lines)) > 0 && lines->is_whole)
		count++;
	if (status > 0)
		status = mend(lines);
	if (status < 0 || (status = table_open(&report->printed, folder, count)) < 0)
		return status;
	status = lines_seek(lines, 0);
	for (uint64_t i = 0; status >= 0 && i < count && (status = lines_next(lines)) > 0; i++) {
		struct key key = table_key("", lines->text.data, lines->text.size);
		status = table_put(&report->printed, &key, 1);
	}
	return status;
}

int report_index_printed(struct report *report, const char *folder, struct error *err)
{
	if (!report->goes_to_file || !(fcntl(STDOUT_FILENO, F_GETFL) & O_APPEND))
		return 0;
	struct lines lines = { fopen("/proc/self/fd/1", "re"), RECORD_BYTES_MAX };
	if (!lines.file) {
		report_say(report, "cannot read the file of results, so it may get some twice");
		return 0;
	}
	int status = note_lines(report, &lines, folder);
	lines_close(&lines);
	return status < 0 ? fail(err, status, "read the file of results") : 0;
}

/* A pipe that is ready takes PIPE_BUF bytes without blocking. */
static int print(const struct report *report, const char *bytes, size_t size)
{
	if (report->goes_to_file)
		return write_all(STDOUT_FILENO, bytes, size);
	int status = 0;
	for (size_t at = 0; status == 0 && at < size; at += PIPE_BUF) {
		struct pollfd fds[] = { { STDOUT_FILENO, POLLOUT }, { report->signal_fd, POLLIN } };
		if (poll(fds, COUNT_OF(fds), -1) < 0)
			return -errno;
		status = fds[0].revents ? write_all(STDOUT_FILENO, bytes + at,
						    min_u64(size - at, PIPE_BUF))
					: -EINTR;
	}
	return status;
}

static bool is_printed(const struct report *report, const json_t *record)
{
	if (report->printed.fd < 0)
		return false;
	AUTO_TEXT struct text line = { 0 };
	record_put(&line, record, 0);
	struct key key = table_key("", text_string(&line), line.size);
	return table_get(&report->printed, &key) > 0;
}

int report_result(struct report *report, const json_t *record, const json_t *earlier,
		  struct error *err)
{
	report->done++;
	report->earlier += earlier != NULL;
	report->failed += json_whole(record, "exit_code") != 0;
	if (earlier && (is_printed(report, earlier) || is_printed(report, record)))
		return 0;

	AUTO_TEXT struct text line = { 0 };
	record_put(&line, record, report->goes_to_terminal ? JSON_ENSURE_ASCII : 0);
	text_put(&line, "\n");
	if (!report->goes_to_file)
		erase(report);
	int status = line.failed ? -ENOMEM : print(report, line.data, line.size);
	return status < 0 ? fail(err, status, "write to standard output") : 0;
}
