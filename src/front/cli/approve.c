/* `hutch approve`: answers the questions of runs that have --ask. */
#include <poll.h>
#include <stdio.h>
#include <strings.h>
#include <termios.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/json_output.h"
#include "front/cli/cli.h"
#include "policy/paths.h"
#include "store/approvals.h"
#include "store/questions.h"

#define USAGE "Usage: hutch approve [ID|HOST once|run|always|no] [--list] [--json] [--forget HOST]"
#define NO_ANSWER "'%.64s' is not an answer. Say once, run, always or no"
#define POLL_MS 100

/* Any letters that begin the word will do. */
static enum answer read_answer(const char *word)
{
	for (enum answer answer = ANSWER_ONCE; word[0] && answer <= ANSWER_NO; answer++)
		if (strncasecmp(word, answer_name(answer), strlen(word)) == 0)
			return answer;
	return ANSWER_AWAITED;
}

static void print_question(const json_t *question)
{
	const char *host = json_text(question, "host");
	console_print(strchr(host, ':') ? "%s  [%s]:%lld  for %s in %s"
					: "%s  %s:%lld  for %s in %s",
		      json_text(question, "id"), host, json_whole(question, "port"),
		      json_text(question, "command"), json_text(question, "project"));
}

static int give_answer(const char *store, const json_t *question, enum answer answer,
		       struct error *err)
{
	static const char *const EFFECTS[] = {
		[ANSWER_ONCE] = "is allowed this once",
		[ANSWER_RUN] = "is allowed for the rest of that run",
		[ANSWER_ALWAYS] = "is allowed whenever that project runs with --ask",
		[ANSWER_NO] = "is refused for the rest of that run",
	};
	const char *host = json_text(question, "host");
	if (question_answer(store, json_text(question, "id"), answer, err) < 0)
		return err->code;
	if (answer == ANSWER_ALWAYS &&
	    approvals_add(store, json_text(question, "project"), host, err) < 0)
		return error_prefix(err, "%s is allowed for that run alone", host);
	console_print("%s %s.", host, EFFECTS[answer]);
	return 0;
}

static bool is_meant(const json_t *question, const char *typed)
{
	struct target target;
	return same(json_text(question, "id"), typed) ||
	       (target_parse(typed, strlen(typed), &target) &&
		same(target.host.name, json_text(question, "host")));
}

static int answer_one(const char *store, const char *typed, const char *word, struct error *err)
{
	enum answer answer = read_answer(word);
	if (answer == ANSWER_AWAITED)
		return refuse(err, NO_ANSWER, word);
	json_t *questions = questions_list(store, err), *found = NULL;
	if (!questions)
		return err->code;
	size_t count = 0;
	for (size_t i = 0; i < json_array_size(questions); i++) {
		if (is_meant(json_array_get(questions, i), typed)) {
			found = json_array_get(questions, i);
			count++;
		}
	}
	int status =
		count == 1
			? give_answer(store, found, answer, err)
			: refuse(err, "%s %.253s. To see the open questions: hutch approve --list",
				 count ? "give an ID, since several runs ask about"
				       : "no open question is about",
				 typed);
	json_decref(questions);
	return status;
}

static int forget(const char *store, const char *typed, struct error *err)
{
	struct host host;
	int count = host_parse(typed, strlen(typed), &host)
			    ? approvals_forget(store, host.name, err)
			    : 0;
	if (count == 0)
		return refuse(
			err,
			"%.253s is not approved for any project. To see what is: hutch approve --list",
			typed);
	if (count > 0)
		console_print("From the next run on, %s will be asked about again.", host.name);
	return count < 0 ? count : 0;
}

static void print_list(const json_t *questions, json_t *approvals)
{
	console_print(json_array_size(questions) > 0
			      ? "Open questions. To answer: hutch approve ID once|run|always|no"
			      : "No question is open.");
	for (size_t i = 0; i < json_array_size(questions); i++)
		print_question(json_array_get(questions, i));

	const char *project;
	json_t *hosts;
	json_object_foreach (approvals, project, hosts)
		for (size_t i = 0; i < json_array_size(hosts); i++)
			console_print("always  %s  in %s",
				      json_string_value(json_array_get(hosts, i)), project);
}

static int list(const char *store, bool as_json)
{
	struct error err;
	json_t *questions = questions_list(store, &err),
	       *approvals = questions ? approvals_load(store, &err) : NULL;
	if (approvals && as_json)
		return json_print(json_pack("{si so so}", "version", JSON_FORMAT_VERSION,
					    "questions", questions, "approvals", approvals),
				  0);
	if (approvals)
		print_list(questions, approvals);
	int status = approvals ? console_finish_output(0) : console_refuse(&err);
	json_decref(questions);
	json_decref(approvals);
	return status;
}

static bool is_open(const char *store, const json_t *question)
{
	json_t *questions = questions_list(store, &(struct error){ 0 });
	bool found = false;
	for (size_t i = 0; i < json_array_size(questions); i++)
		found |= json_equal(json_array_get(questions, i), question);
	json_decref(questions);
	return found;
}

/* Returns 1 with a line, 0 if none has come, and -1 at the end of the input. */
static int read_line(char *line, size_t size)
{
	if (poll(&(struct pollfd){ STDIN_FILENO, POLLIN }, 1, POLL_MS) <= 0)
		return 0;
	ssize_t got = read(STDIN_FILENO, line, size - 1);
	line[got > 0 ? got : 0] = '\0';
	line[strcspn(line, " \t\r\n")] = '\0';
	return got > 0 ? 1 : -1;
}

/* Returns false at the end of the input. Keys typed before the question showed are not an answer.
 */
static bool put_question(const char *store, const json_t *question)
{
	tcflush(STDIN_FILENO, TCIFLUSH);
	putchar('\n');
	print_question(question);
	for (int status = 1; status >= 0;) {
		if (status > 0)
			fputs("Allow that host, on any port? [o]nce, for this [r]un, [a]lways, [n]o: ",
			      stdout);
		fflush(stdout);
		char line[256];
		struct error err;
		if ((status = read_line(line, sizeof(line))) > 0 &&
		    read_answer(line) != ANSWER_AWAITED) {
			if (give_answer(store, question, read_answer(line), &err) < 0)
				console_say(err.text);
			return true;
		}
		if (status > 0 && line[0])
			console_print(NO_ANSWER ".", line);
		if (!is_open(store, question))
			return puts("\nThat question is no longer open.") >= 0;
	}
	return false;
}

static int converse(const char *store, struct error *err)
{
	console_print("Waiting for questions from 'hutch run --ask'. Ctrl-C ends this.");
	for (bool goes_on = true; goes_on;) {
		json_t *questions = questions_list(store, err);
		if (!questions)
			return err->code;
		fflush(stdout);
		char line[256];
		goes_on = json_array_size(questions) > 0
				  ? put_question(store, json_array_get(questions, 0))
				  : read_line(line, sizeof(line)) >= 0;
		json_decref(questions);
	}
	return 0;
}

int cli_approve(const char *const *words)
{
	AUTO_POOL struct pool pool = { 0 };
	const char *store = paths_store(&pool);
	size_t count = 0, list_count = 0;
	for (; words[count]; count++)
		list_count += same(words[count], "--list") || same(words[count], "--json");
	if (count == list_count && (count > 0 || !isatty(STDIN_FILENO)))
		return list(store, listed(words, "--json"));

	struct error err;
	int status;
	if (count == 0)
		status = converse(store, &err);
	else if (count == 2 && same(words[0], "--forget"))
		status = forget(store, words[1], &err);
	else if (count == 2 && words[0][0] != '-')
		status = answer_one(store, words[0], words[1], &err);
	else if (count == 1 && words[0][0] != '-')
		status = refuse_as(
			&err, ERROR_USAGE,
			"say for how long %.253s is allowed, or that it isn't: hutch approve %.253s once|run|always|no",
			words[0], words[0]);
	else
		status = refuse_as(&err, ERROR_USAGE, USAGE);
	return status < 0 ? console_refuse(&err) : console_finish_output(0);
}
