/* Takes what a command has written in a private copy to where it belongs. The copy is hostile. */
#include <unistd.h>

#include "base/fd.h"
#include "base/path.h"
#include "supervisor/write_back.h"
#include "workspace/answers.h"
#include "workspace/blank.h"
#include "workspace/survey.h"

#define LOG_LINES_MAX 4096

/* The host's log keeps its tokens, and gains the lines that it lacks. */
static int append_to_log(int fd, const struct text *host, const char *copy)
{
	AUTO_TEXT struct text known = { 0 }, added = { 0 };
	blank_urls(text_string(host), host->size, &known);
	const char *same_start = text_string(&known), *line = copy;
	for (size_t count = 0, size; count < LOG_LINES_MAX && line[size = strcspn(line, "\n")];
	     line += size + 1) {
		if (strncmp(same_start, line, size + 1) == 0)
			same_start += size + 1;
		else if (count++, !memmem(text_string(&known), known.size, line, size + 1))
			text_add(&added, line, size + 1);
	}
	return added.failed || known.failed ? -ENOMEM
					    : write_all(fd, text_string(&added), added.size);
}

/* In place, since a rename would uncover the file. */
static int carry(const struct private_copy *copy, const char *text, const struct store *store)
{
	AUTO_TEXT struct text host = { 0 };
	AUTO_CLOSE int fd = open_regular(AT_FDCWD, copy->host_path,
					 copy->is_answers ? O_RDONLY : O_RDWR | O_APPEND);
	int status = fd < 0 ? fd : read_all(fd, SURVEY_READ_BYTES_MAX, &host);
	if (status < 0)
		return status == -ENOENT ? 0 : status;
	if (copy->is_answers)
		return answers_save(store, copy->host_path, &host, text);
	if (strstr(copy->host_path, "/logs/"))
		return append_to_log(fd, &host, text);
	return ftruncate(fd, 0) < 0 ? -errno : write_all(fd, text, strlen(text));
}

void write_back_private(struct live_guards *live, struct private_copy *copy, int scratch_fd,
			const struct store *store, struct result *result)
{
	AUTO_TEXT struct text text = { 0 };
	if (!path_holder(copy->host_path, &live->plan->writable) ||
	    path_holder(copy->host_path, &live->plan->layered))
		return;
	int status =
		read_exact(scratch_fd, copy->scratch_path,
			   copy->is_answers ? ANSWERS_BYTES_MAX : SURVEY_READ_BYTES_MAX, &text);
	if (status == -ENOENT || (status == 0 && same(text_string(&text), copy->shown)))
		return;
	if (status == 0 && (status = carry(copy, text_string(&text), store)) == 0)
		copy->shown = pool_text(&live->pool, &text);
	else
		result_deny(result, ACTION_HELD_BACK, copy->host_path,
			    "the changes to %s were not kept: %s", copy->host_path,
			    error_reason(status));
}
