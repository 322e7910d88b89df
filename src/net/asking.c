#include "net/asking.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/path.h"
#include "base/program.h"
#include "net/rules/decide.h"

#define NOTIFIER "notify-send"

static const char *const DESKTOP_VARIABLES[] = {
	"DBUS_SESSION_BUS_ADDRESS", "DISPLAY", "WAYLAND_DISPLAY", "XDG_RUNTIME_DIR", "HOME", "LANG",
};

/* Never one that a command could have written, in this run or in an earlier one. */
static const char *find_notifier(struct pool *pool, const struct plan *plan)
{
	struct strings suspect = plan_suspect_folders(pool, plan);
	char *rest = (char *)pool_string(pool, getenv("PATH") ?: "/usr/bin");
	struct resolved program;
	for (const char *folder; (folder = strsep(&rest, ":"));)
		if (folder[0] == '/' &&
		    resolve_path(pool, path_join(pool, folder, NOTIFIER), &program) == 0 &&
		    !path_holder(program.path, &suspect) && !resolved_link_in(&program, &suspect))
			return program.path;
	return NULL;
}

static int notify_desktop(struct pool *pool, const struct plan *plan, const struct target *target)
{
	struct strings env = { 0 };
	strings_add(pool, &env, "PATH=/usr/bin:/bin");
	for (size_t i = 0; i < COUNT_OF(DESKTOP_VARIABLES); i++)
		if (getenv(DESKTOP_VARIABLES[i]))
			strings_add(pool, &env,
				    pool_printf(pool, "%s=%s", DESKTOP_VARIABLES[i],
						getenv(DESKTOP_VARIABLES[i])));
	const char *const argv[] = { NOTIFIER, "--app-name=hutch",
				     pool_printf(pool, "A sandbox asks to reach %s",
						 target_format(target).text),
				     "To answer, run: hutch approve", NULL };
	const char *path = find_notifier(pool, plan);
	return path && !pool->failed ? program_start(path, argv, env.items, -1) : -1;
}

static void reply(int channel_fd, int number, enum answer answer)
{
	broker_send(channel_fd,
		    (struct broker_message){ TO_BROKER_ANSWER, .answer = { number, (int)answer } });
}

const char *asking_post(struct asking *asking, struct pool *pool, const struct plan *plan,
			const char *store, const struct run_label *run,
			const struct broker_question_message *message, int channel_fd)
{
	/* The broker keeps to these bounds, but it has been reading hostile bytes. */
	struct target target;
	if (asking->open_count == QUESTIONS_OPEN_MAX || asking->asked_count++ >= QUESTIONS_MAX ||
	    !target_parse(message->target, strlen(message->target), &target)) {
		reply(channel_fd, message->number, ANSWER_NONE);
		return NULL;
	}

	struct error err;
	uint64_t timeout_ms = plan->policy->network.ask_timeout_ms;
	struct pending *pending = &asking->open[asking->open_count];
	if (question_post(pool, store, run, &target, timeout_ms, &pending->question, &err) < 0) {
		reply(channel_fd, message->number, ANSWER_NONE);
		return pool_string(pool, err.text);
	}
	pending->number = message->number;
	pending->target = target;
	pending->deadline_ms = clock_now_ms() + timeout_ms;
	asking->open_count++;
	pending->notifier_fd = notify_desktop(pool, plan, &target);
	pending->text = pool_printf(
		pool, "may the command reach %s? Within %s, run in another terminal: hutch approve",
		target_format(&target).text, units_format(UNIT_MILLISECONDS, timeout_ms).text);
	return pending->text;
}

const char *asking_open_text(const struct asking *asking)
{
	return asking->open_count > 0 ? asking->open[asking->open_count - 1].text : NULL;
}

bool asking_collect(struct asking *asking, const struct network_policy *network, int channel_fd)
{
	for (size_t i = asking->open_count; i-- > 0;) {
		struct pending *pending = &asking->open[i];
		bool is_settled =
			decide_connection(network, &pending->target).ruling != RULING_UNCOVERED;
		enum answer answer = question_collect(
			&pending->question, is_settled || clock_now_ms() >= pending->deadline_ms);
		if (answer == ANSWER_AWAITED)
			continue;
		reply(channel_fd, pending->number,
		      is_settled && answer == ANSWER_NONE ? ANSWER_WITHDRAWN : answer);
		program_end(&pending->notifier_fd);
		*pending = asking->open[--asking->open_count];
	}
	return asking->open_count > 0;
}

void asking_close(struct asking *asking)
{
	while (asking->open_count > 0) {
		struct pending *pending = &asking->open[--asking->open_count];
		question_collect(&pending->question, true);
		program_end(&pending->notifier_fd);
	}
}
