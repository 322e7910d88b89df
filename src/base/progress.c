#include "base/progress.h"

#include <stdio.h>
#include <unistd.h>

#include "base/clock.h"

#define REDRAW_MS 100
#define BAR "===================="
#define BAR_WIDTH ((int)sizeof(BAR) - 1)

static void draw(const struct progress *progress, const char *end)
{
	double done = (double)progress->done_bytes / MIB,
	       total = (double)progress->total_bytes / MIB;
	if (progress->total_bytes == 0) {
		dprintf(STDERR_FILENO, "\rhutch: %s %.1f MiB\033[K%s", progress->label, done, end);
		return;
	}
	int filled = done < total ? (int)(done / total * BAR_WIDTH) : BAR_WIDTH;
	dprintf(STDERR_FILENO, "\rhutch: %s [%-*.*s] %.1f of %.1f MiB\033[K%s", progress->label,
		BAR_WIDTH, filled, BAR, done, total, end);
}

void progress_add(struct progress *progress, uint64_t bytes)
{
	progress->done_bytes += bytes;
	uint64_t now_ms = clock_now_ms();
	if (progress->shown_ms > 0 && now_ms < progress->shown_ms + REDRAW_MS)
		return;
	if (isatty(STDERR_FILENO))
		draw(progress, "");
	else if (progress->shown_ms == 0 && progress->total_bytes > 0)
		dprintf(STDERR_FILENO, "hutch: %s (%.1f MiB)\n", progress->label,
			(double)progress->total_bytes / MIB);
	else if (progress->shown_ms == 0)
		dprintf(STDERR_FILENO, "hutch: %s\n", progress->label);
	progress->shown_ms = now_ms;
}

void progress_end(struct progress *progress)
{
	if (progress->shown_ms > 0 && isatty(STDERR_FILENO))
		draw(progress, "\n");
	progress->shown_ms = 0;
}
