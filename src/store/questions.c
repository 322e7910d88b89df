#include "store/questions.h"

#include <stdio.h>
#include <sys/file.h>
#include <time.h>
#include <unistd.h>

#include "base/dir.h"
#include "base/path.h"
#include "base/random.h"

#define FOLDER "questions"
#define ID_BYTES 3
#define QUESTION_BYTES_MAX (64 * KIB)

static const char *const SUFFIXES[] = {
	[ANSWER_AWAITED] = "ask",   [ANSWER_ONCE] = "once", [ANSWER_RUN] = "run",
	[ANSWER_ALWAYS] = "always", [ANSWER_NO] = "no",     [ANSWER_NONE] = "none",
};

const char *answer_name(enum answer answer)
{
	return SUFFIXES[answer];
}

static const char *spell(struct pool *pool, const char *stem, enum answer answer)
{
	return pool_printf(pool, "%s.%s", stem, SUFFIXES[answer]);
}

static json_int_t epoch_ms(void)
{
	struct timespec now;
	clock_gettime(CLOCK_REALTIME, &now);
	return (json_int_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

/* Whatever a killed run left under this id must not pass for an answer. */
static int publish(struct pool *pool, const char *draft, const char *stem)
{
	for (enum answer answer = ANSWER_AWAITED; answer <= ANSWER_NO; answer++)
		if (access(spell(pool, stem, answer), F_OK) == 0)
			return -EEXIST;
	return rename(draft, spell(pool, stem, ANSWER_AWAITED)) < 0 ? -errno : 0;
}

int question_post(struct pool *pool, const char *state_folder, const struct run_label *run,
		  const struct target *target, uint64_t timeout_ms, struct question *question,
		  struct error *err)
{
	const char *folder = path_join(pool, state_folder, FOLDER),
		   *id = random_hex(pool, ID_BYTES);
	*question = (struct question){ id, path_join(pool, folder, id), -1 };
	const char *draft = pool_printf(pool, "%s/.%s", folder, id);
	AUTO_CLOSE int fd =
		make_own_folder(folder) ?: create_exact(AT_FDCWD, draft, O_WRONLY | O_EXCL, 0600);
	if (fd < 0)
		return fail(err, fd, "post a question in %s", folder);

	json_int_t now_ms = epoch_ms();
	json_t *content = json_pack(
		"{si ss ss si ss so so sI sI}", "version", QUESTION_FORMAT_VERSION, "id", id,
		"host", target->host.name, "port", target->port, "run", run->name, "project",
		json_printable(run->project), "command", json_printable(run->command), "asked_ms",
		now_ms, "expires_ms", now_ms + (json_int_t)timeout_ms);
	int status = flock(fd, LOCK_EX) < 0 || json_dumpfd(content, fd, JSON_COMPACT) < 0
			     ? -errno
			     : publish(pool, draft, question->stem);
	json_decref(content);
	if (status < 0) {
		unlink(draft);
		return fail(err, status, "post a question in %s", folder);
	}
	question->fd = take_fd(&fd);
	return 0;
}

enum answer question_collect(struct question *question, bool is_late)
{
	AUTO_POOL struct pool pool = { 0 };
	const char *open = spell(&pool, question->stem, ANSWER_AWAITED);
	if (is_late)
		unlink(open);
	else if (access(open, F_OK) == 0)
		return ANSWER_AWAITED;

	enum answer answer = ANSWER_ONCE;
	while (answer < ANSWER_NONE && unlink(spell(&pool, question->stem, answer)) < 0)
		answer++;
	close_fd(&question->fd);
	return answer;
}

/* Returns NULL unless it is open. Removes it if its run is gone. */
static json_t *read_question(int folder_fd, const char *name)
{
	AUTO_CLOSE int fd = open_regular(folder_fd, name, O_RDONLY);
	if (fd >= 0 && flock(fd, LOCK_SH | LOCK_NB) == 0) {
		unlinkat(folder_fd, name, 0);
		return NULL;
	}
	AUTO_TEXT struct text text = { 0 };
	if (fd < 0 || !ends_with(name, ".ask") || read_all(fd, QUESTION_BYTES_MAX, &text) < 0)
		return NULL;
	json_t *question = json_loadb(text_string(&text), text.size, 0, NULL);
	if (json_whole(question, "version") == QUESTION_FORMAT_VERSION &&
	    json_whole(question, "expires_ms") > epoch_ms())
		return question;
	json_decref(question);
	return NULL;
}

json_t *questions_list(const char *state_folder, struct error *err)
{
	AUTO_POOL struct pool pool = { 0 };
	AUTO_DIR struct dir dir;
	dir_open(&dir, AT_FDCWD, path_join(&pool, state_folder, FOLDER));
	json_t *list = json_array();
	for (const char *name; (name = dir_next(&dir));) {
		json_t *question = name[0] == '.' ? NULL : read_question(dir.fd, name);
		size_t at = json_array_size(list);
		while (at > 0 && json_whole(json_array_get(list, at - 1), "asked_ms") >
					 json_whole(question, "asked_ms"))
			at--;
		json_array_insert_new(list, at, question);
	}
	if (list && (dir.error == 0 || dir.error == -ENOENT))
		return list;
	json_decref(list);
	fail(err, dir.error ?: -ENOMEM, "list %s/" FOLDER, state_folder);
	return NULL;
}

int question_answer(const char *state_folder, const char *id, enum answer answer, struct error *err)
{
	AUTO_POOL struct pool pool = { 0 };
	const char *stem = pool_printf(&pool, "%s/" FOLDER "/%s", state_folder, id);
	if (rename(spell(&pool, stem, ANSWER_AWAITED), spell(&pool, stem, answer)) == 0)
		return 0;
	return errno == ENOENT ? refuse(err, "question %s is no longer open", id)
			       : fail(err, -errno, "answer question %s", id);
}
