#include "workspace/history.h"

#include <sys/socket.h>

#include "base/fd.h"
#include "base/parcel.h"
#include "base/path.h"
#include "base/program.h"
#include "confine/channel.h"
#include "git/repo.h"
#include "workspace/tracked.h"

#define HASH_DIGITS (2 * (size_t)GITINDEX_SHA1_BYTES)
#define TIPS_MAX 100000

/* For each file, as it is and with its lines ending in LF. */
#define FORMS 2

struct inquiry {
	struct pool pool;
	const struct workspace *workspace;
	struct strings parts[HISTORY_PART_COUNT];
};

static void add_tips_in(struct inquiry *inquiry, const struct file *file)
{
	AUTO_TEXT struct text text = { 0 };
	struct strings *tips = &inquiry->parts[HISTORY_TIPS];
	if (!file || store_read(&inquiry->workspace->survey.store, &file->entry,
				SURVEY_READ_BYTES_MAX, &text) < 0)
		return;
	for (const char *at = text_string(&text); *at && tips->count < TIPS_MAX;) {
		size_t size = strspn(at, "0123456789abcdef");
		if (size == HASH_DIGITS)
			strings_add(&inquiry->pool, tips, pool_copy(&inquiry->pool, at, size));
		at += max_u64(size, 1);
	}
}

/* Submodules have histories of their own. */
static void add_tips(struct inquiry *inquiry, const struct folder *folder)
{
	FOR_EACH_FILE (file, folder)
		if (file->entry.flags & ENTRY_REF)
			add_tips_in(inquiry, file);
	for (size_t i = 0; i < folder->folder_count; i++)
		if (!folder_has(folder, ENTRY_GIT) || !same(folder->folders[i]->name, "modules"))
			add_tips(inquiry, folder->folders[i]);
}

static void add_form(struct inquiry *inquiry, const char *path, const struct text *content)
{
	unsigned char hash[GITINDEX_SHA1_BYTES];
	AUTO_TEXT struct text digits = { 0 };
	gitindex_hash(text_string(content), content->size, sizeof(hash), hash);
	for (size_t i = 0; i < sizeof(hash); i++)
		text_printf(&digits, "%02x", hash[i]);
	strings_add(&inquiry->pool, &inquiry->parts[HISTORY_PATHS], path);
	strings_add(&inquiry->pool, &inquiry->parts[HISTORY_HASHES],
		    pool_text(&inquiry->pool, &digits));
}

static void add_question(struct inquiry *inquiry, const struct folder *top,
			 const struct history_question *question)
{
	const struct file_path whole = folder_path(question->folder, question->file->name);
	const char *path =
		pool_printf(&inquiry->pool, "%c%s", S_ISLNK(question->file->entry.mode) ? 'l' : 'f',
			    path_below(whole.text, top->path));
	const char *content = text_string(&question->content);
	AUTO_TEXT struct text unix_text = { 0 };
	text_put_replacing(&unix_text, content, "\r\n", "\n", SIZE_MAX);
	add_form(inquiry, path, &question->content);
	add_form(inquiry, path,
		 strlen(content) == question->content.size && !unix_text.failed
			 ? &unix_text
			 : &question->content);
}

static void call_helper(const struct inquiry *inquiry, struct text *answers)
{
	int ends[2] = { -1, -1 }, pidfd = -1;
	const char *helper = inquiry->workspace->helper;
	struct message orders = message_new(MESSAGE_ORDERS, 0);
	AUTO_CLOSE int parcel_fd = orders.fds[0] = parcel_write(inquiry->parts, HISTORY_PART_COUNT);
	if (parcel_fd >= 0 && socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0 &&
	    channel_send(ends[0], &orders) == 0)
		pidfd = program_start(helper, (const char *const[]){ helper, HISTORY_TASK, NULL },
				      (const char *const[]){ NULL }, ends[1]);
	close_fd(&ends[1]);
	read_all(ends[0], inquiry->parts[HISTORY_PATHS].count, answers);
	close_fd(&ends[0]);
	program_end(&pidfd);
}

/* Asks about all the questions from the first on that lie in its working tree. */
static void ask_repository(struct inquiry *inquiry, const struct manifest *before,
			   struct history_question *questions, size_t count)
{
	struct pool *pool = &inquiry->pool;
	const struct folder *top = tracked_top(questions->folder);
	struct gitrepo repo;
	const struct folder *git = top && gitrepo_open_claimed(pool, top->path, &repo)
					   ? manifest_folder(before, repo.common_dir)
					   : NULL;
	if (!folder_has(git, ENTRY_GIT))
		return;
	strings_add(pool, &inquiry->parts[HISTORY_OBJECTS], path_join(pool, git->path, "objects"));
	add_tips(inquiry, git);
	add_tips_in(inquiry, folder_file(folder_child(folder_child(git, "logs"), "refs"), "stash"));
	for (size_t i = 0; i < count; i++)
		if (tracked_top(questions[i].folder) == top)
			add_question(inquiry, top, &questions[i]);

	AUTO_TEXT struct text answers = { 0 };
	if (!pool->failed && inquiry->parts[HISTORY_TIPS].count > 0)
		call_helper(inquiry, &answers);
	for (size_t i = 0, at = 0; i < count && at + FORMS <= answers.size; i++) {
		if (tracked_top(questions[i].folder) != top)
			continue;
		questions[i].is_held = memchr(answers.data + at, 1, FORMS) != NULL;
		at += FORMS;
	}
}

void history_ask(const struct workspace *workspace, const struct manifest *before,
		 struct history_question *questions, size_t count)
{
	for (size_t i = 0; workspace->helper && i < count; i++) {
		size_t first = 0;
		while (tracked_top(questions[first].folder) != tracked_top(questions[i].folder))
			first++;
		struct inquiry inquiry = { .workspace = workspace };
		if (first == i)
			ask_repository(&inquiry, before, questions + i, count - i);
		pool_free(&inquiry.pool);
	}
}
