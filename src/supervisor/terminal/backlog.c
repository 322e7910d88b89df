#include "supervisor/terminal/backlog.h"

/* What is left begins with a whole character or sequence, unless the filter would drop that. */
static void trim(struct backlog *backlog)
{
	struct text *bytes = &backlog->bytes;
	struct escape_filter *filter = &backlog->filter;
	if (bytes->size <= BACKLOG_BYTES)
		return;
	AUTO_TEXT struct text unseen = { 0 };
	struct cursor rest = cursor_over(bytes->data, bytes->size);
	filter->allows_reports = backlog->has_dropped = true;
	escape_filter(filter, cursor_split(&rest, bytes->size - BACKLOG_BYTES), &unseen);
	for (size_t i = 0; i < ESCAPE_BYTES_MAX && !escape_is_between(filter); i++)
		escape_filter(filter, cursor_split(&rest, 1), &unseen);
	memmove(bytes->data, rest.at, rest.left + 1);
	bytes->size = rest.left;
}

void backlog_add(struct backlog *backlog, const char *bytes, size_t size)
{
	if (backlog->bytes.size + size > 2 * BACKLOG_BYTES)
		trim(backlog);
	text_add(&backlog->bytes, bytes, size);
}

bool backlog_take(struct backlog *backlog, struct text *out)
{
	trim(backlog);
	bool is_whole = !backlog->has_dropped && !backlog->bytes.failed;
	escape_put_modes(&backlog->filter, out);
	text_add(out, text_string(&backlog->bytes), backlog->bytes.size);
	backlog_free(backlog);
	return is_whole;
}

void backlog_free(struct backlog *backlog)
{
	text_free(&backlog->bytes);
	*backlog = (struct backlog){ 0 };
}
