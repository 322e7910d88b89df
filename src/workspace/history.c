#include "workspace/history.h"

#include <sys/socket.h>

#include "base/channel.h"
#include "base/fd.h"
#include "base/lists.h"
#include "base/path.h"
#include "base/program.h"
#include "workspace/git/lines.h"
#include "workspace/git/repo.h"
#include "workspace/rules.h"
#include "workspace/tracked.h"

#define HASH_DIGITS (2 * (size_t)GITINDEX_SHA1_BYTES)
#define TIPS_MAX 100000

/* For each file: as it is; and without its conflicts' labels, or else with its lines ending in LF.
 */
#define FORMS 2

struct history_request {
	struct pool pool;
	const struct workspace *workspace;
	struct strings parts[HISTORY_PART_COUNT];
};

/* Submodules have histories of their own. */
static void add_tips(struct history_request *request, json_t *trusted, const char *git_dir)
{
	struct strings *tips = &request->parts[HISTORY_TIPS];
	const char *path;
	json_t *text;
	json_object_foreach (trusted, path, text) {
		if (after_prefix(path_below(path, git_dir) ?: "modules/", "modules/"))
			continue;
		for (const char *at = json_string_value(text); *at && tips->count < TIPS_MAX;) {
			size_t size = strspn(at, "0123456789abcdef");
			if (size == HASH_DIGITS)
				strings_add(&request->pool, tips,
					    pool_copy(&request->pool, at, size));
			at += max_u64(size, 1);
		}
	}
}

static void add_form(struct history_request *request, const char *path, const struct text *content)
{
	unsigned char hash[GITINDEX_SHA1_BYTES];
	AUTO_TEXT struct text digits = { 0 };
	gitindex_hash(text_string(content), content->size, sizeof(hash), hash);
	for (size_t i = 0; i < sizeof(hash); i++)
		text_printf(&digits, "%02x", hash[i]);
	strings_add(&request->pool, &request->parts[HISTORY_PATHS], path);
	strings_add(&request->pool, &request->parts[HISTORY_HASHES],
		    pool_text(&request->pool, &digits));
}

/* Some file systems show each file as a program, so that counts only where it switches a hook on.
 */
static char kind_of(const struct history_question *question, const char *path)
{
	unsigned traits = rules_host_run(path + 1, false).traits;
	if (S_ISLNK(question->file->entry.mode))
		return 'l';
	return (question->file->entry.mode & S_IXUSR) && (!traits || (traits & RULE_HOOK)) ? 'x'
											   : 'f';
}

/* Only a marker's label is the command's to choose, so it must have nothing that a program would
 * act on. */
static bool has_plain_labels(const char *text)
{
	static const char PLAIN[] =
		"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789 -_./:()~^@,";
	for (const char *line = text; *line; line += strcspn(line, "\n"), line += *line == '\n')
		if ((after_prefix(line, "<<<<<<< ") || after_prefix(line, "||||||| ") ||
		     after_prefix(line, ">>>>>>> ")) &&
		    !strchr("\r\n",
			    line[strlen("<<<<<<< ") + strspn(line + strlen("<<<<<<< "), PLAIN)]))
			return false;
	return true;
}

static void add_question(struct history_request *request, const struct folder *top,
			 const struct history_question *question)
{
	const struct file_path whole = folder_path(question->folder, question->file->name);
	const char *path = pool_printf(&request->pool, "%c%s", kind_of(question, whole.text),
				       path_below(whole.text, top->path));
	const char *content = text_string(&question->content);
	AUTO_TEXT struct text unix_text = { 0 };
	text_put_replacing(&unix_text, content, "\r\n", "\n", SIZE_MAX);
	add_form(request, path, &question->content);

	AUTO_TEXT struct text conflict = { 0 };
	if (path[0] == 'f' && has_plain_labels(content) &&
	    gitlines_strip_labels(content, question->content.size, &conflict) && !conflict.failed)
		add_form(request, pool_printf(&request->pool, "c%s", path + 1), &conflict);
	else
		add_form(request, path,
			 strlen(content) == question->content.size && !unix_text.failed
				 ? &unix_text
				 : &question->content);
}

static void call_helper(const struct history_request *request, struct text *answers)
{
	int ends[2] = { -1, -1 }, pidfd = -1;
	const char *helper = request->workspace->helper;
	AUTO_CLOSE int lists_fd = lists_write(request->parts, HISTORY_PART_COUNT);
	if (lists_fd >= 0 && socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0 &&
	    channel_pass_fds(ends[0], (int[]){ lists_fd, -1, -1 }) == 0)
		pidfd = program_start(helper, (const char *const[]){ helper, HISTORY_TASK, NULL },
				      (const char *const[]){ NULL }, ends[1]);
	close_fd(&ends[1]);
	read_all(ends[0], request->parts[HISTORY_PATHS].count, answers);
	close_fd(&ends[0]);
	program_end(&pidfd);
}

/* Asks about all the questions from the first on that lie in its working tree. */
static void ask_repository(struct history_request *request, json_t *trusted,
			   struct history_question *questions, size_t count)
{
	struct pool *pool = &request->pool;
	const struct folder *top = tracked_top(questions->folder);
	struct gitrepo repo;
	if (!top || !gitrepo_open_claimed(pool, top->path, &repo))
		return;
	strings_add(pool, &request->parts[HISTORY_OBJECTS],
		    path_join(pool, repo.common_dir, "objects"));
	add_tips(request, trusted, repo.common_dir);
	for (size_t i = 0; i < count; i++)
		if (tracked_top(questions[i].folder) == top)
			add_question(request, top, &questions[i]);

	AUTO_TEXT struct text answers = { 0 };
	if (!pool->failed && request->parts[HISTORY_TIPS].count > 0)
		call_helper(request, &answers);
	for (size_t i = 0, at = 0; i < count && at + FORMS <= answers.size; i++) {
		if (tracked_top(questions[i].folder) != top)
			continue;
		questions[i].is_held = memchr(answers.data + at, 1, FORMS) != NULL;
		at += FORMS;
	}
}

void history_ask(const struct workspace *workspace, json_t *trusted,
		 struct history_question *questions, size_t count)
{
	for (size_t i = 0; workspace->helper && i < count; i++) {
		size_t first = 0;
		while (tracked_top(questions[first].folder) != tracked_top(questions[i].folder))
			first++;
		struct history_request request = { .workspace = workspace };
		if (first == i)
			ask_repository(&request, trusted, questions + i, count - i);
		pool_free(&request.pool);
	}
}
