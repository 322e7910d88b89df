#include "supervisor/blame.h"

#include <limits.h>
#include <linux/netlink.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/path.h"
#include "net/brokers.h"
#include "net/listening.h"
#include "net/published.h"
#include "plan/reach.h"

#define LINES_MAX 3
#define ARGUMENTS_MAX 64
#define NEW_FOLDERS_MAX 8
#define IF_TRUSTED "If you trust the command with it, hutch explain "

struct inquiry {
	const struct supervisor *supervisor;
	const struct failed_command *command;
	struct result *result;
	struct strings named;
};

static struct reach find(struct inquiry *in, const char *path)
{
	return reach_find(&in->result->pool, in->supervisor->plan, &in->supervisor->guards.layout,
			  path);
}

static const struct step *step_of(const struct inquiry *in, const struct reach *reach)
{
	return layout_step_at(&in->supervisor->guards.layout, reach->path);
}

/*
 * Captured output may go back to whoever wrote the command, who must not learn what the host has.
 * So a hidden folder stands for all in it, and what isn't shared is only for a terminal.
 */
static bool look_at(struct inquiry *in, const char *path, struct reach *reach)
{
	*reach = find(in, path_join(&in->result->pool, in->command->directory, path));
	const struct step *step = step_of(in, reach);
	if (step->kind >= STEP_BLANK)
		*reach = find(in, step->path);
	return step->kind == STEP_SHARE || step_is_cover(step) || in->command->tells_terminal;
}

static const char *advise(const struct inquiry *in, const char *flag)
{
	const struct layer *lasting = in->supervisor->request->lasting;
	return lasting && flag
		       ? pool_printf(&in->result->pool, "hutch update %s %s", lasting->name, flag)
		       : flag;
}

static void name(struct inquiry *in, const char *evidence, struct reach reach, const char *more)
{
	struct pool *pool = &in->result->pool;
	reach.flag = advise(in, reach.flag);
	if (in->named.count < LINES_MAX && strings_add_new(pool, &in->named, reach.path))
		result_note(in->result, "%s: %s%s", evidence, reach_describe(pool, &reach), more);
}

static bool bears_out(const struct step *step, const struct reach *reach, int error)
{
	switch (error) {
	case ENOENT:
		return reach->level <= REACH_DENIED || !reach->exists;
	case EACCES:
		return reach->level == REACH_DENIED || reach->level == REACH_BLANK;
	case EROFS:
		return reach->level <= REACH_READ && step->kind != STEP_PRIVATE &&
		       step->kind != STEP_KEPT;
	default:
		return reach->exists && reach->level <= REACH_FIXED;
	}
}

/*
 * sed names only the temporary file that it couldn't rename. A rename within a folder is busy only
 * if it meets a mount there, so the target is known if the folder has just one.
 */
static const char *only_mount_beside(struct inquiry *in, const char *path)
{
	const struct layout *layout = &in->supervisor->guards.layout;
	const char *folder = path_parent(&in->result->pool, path), *found = NULL;
	for (const struct step *step = layout->steps; step < layout->steps + layout->count;
	     step++) {
		const char *below = path_below(step->path, folder);
		if (!below || strchr(below, '/') || step->is_dir || step->kind < STEP_SHARE ||
		    step->kind == STEP_FILE || step->kind == STEP_LINK)
			continue;
		if (found)
			return path;
		found = step->path;
	}
	return found ?: path;
}

static void name_printed(struct inquiry *in, struct reach reach)
{
	const char *more = "";
	if (reach.flag && reach.is_sensitive) {
		reach.flag = NULL;
		more = ". " IF_TRUSTED "--path gives the flag";
	}
	name(in, "the command reported an error", reach, more);
}

/* A name that the host lacks is the command's own text, so its nearest folder is named instead. */
static void weigh(struct inquiry *in, const struct complaint *complaint)
{
	struct pool *pool = &in->result->pool;
	struct reach reach;
	if (!look_at(in, complaint->path, &reach) ||
	    (complaint->error == EBUSY && !reach.exists &&
	     !look_at(in, only_mount_beside(in, reach.path), &reach)) ||
	    !bears_out(step_of(in, &reach), &reach, complaint->error))
		return;
	bool is_new = !reach.exists;
	for (int depth = 0; !reach.exists && depth < NEW_FOLDERS_MAX; depth++)
		if (!look_at(in, path_parent(pool, reach.path), &reach))
			return;
	if (!reach.exists || reach.level == REACH_WRITE)
		return;

	/* That folder is to blame only if it is missing inside. Programs try many dot files. */
	if (is_new && complaint->error == ENOENT &&
	    (reach.level != REACH_NONE || reach.is_holder ||
	     (reach.is_sensitive && !complaint->is_write)))
		return;

	const char *to_read = reach.flag ? after_prefix(reach.flag, "--read") : NULL;
	if (to_read && (complaint->error == EROFS || complaint->is_write))
		reach.flag = pool_printf(pool, "--write%s", to_read);
	name_printed(in, reach);
}

/* No two programs word a failed connection alike, so any mention of a socket counts. */
static void name_sockets(struct inquiry *in, const char *text, bool is_printed)
{
	struct pool *pool = &in->result->pool;
	struct strings paths = complaints_find_paths(pool, text);
	for (size_t i = 0; i < paths.count; i++) {
		const char *in_home = after_prefix(paths.items[i], "~/");
		const char *path = in_home ? path_join(pool, in->supervisor->plan->home, in_home)
					   : paths.items[i];
		struct reach reach;
		if (!look_at(in, path, &reach) || !reach.is_socket || reach.level > REACH_BLANK)
			continue;
		if (is_printed)
			name_printed(in, reach);
		else
			name(in, "the command was given a socket", reach, "");
	}
}

static void read_output(struct inquiry *in, const char *output)
{
	struct complaint found[COMPLAINTS_MAX];
	size_t count = complaints_find(&in->result->pool, output, found);
	for (size_t i = 0; i < count; i++)
		weigh(in, &found[i]);
	name_sockets(in, output, true);
}

/* The word that a shell's <(...) becomes, by itself or as an option's value. */
static bool names_descriptor(const char *word)
{
	const char *path = word[0] == '-' ? strchrnul(word, '/') : word;
	const char *number = after_prefix(path, "/dev/fd/") ?: after_prefix(path, "/proc/self/fd/");
	return number && strtol(number, NULL, 10) > STDERR_FILENO;
}

static void name_descriptor(const struct inquiry *in)
{
	const struct strings *words = &in->command->words;
	for (size_t i = 1; i < min_u64(words->count, ARGUMENTS_MAX); i++)
		if (names_descriptor(words->items[i])) {
			result_note(
				in->result,
				"the command was given a descriptor, as by <(...), but only 0, 1 and 2 pass in. Pipe the data in and name /dev/stdin, or use a file");
			return;
		}
}

static void read_arguments(struct inquiry *in)
{
	const struct strings *words = &in->command->words;
	for (size_t i = 1; i < min_u64(words->count, ARGUMENTS_MAX); i++) {
		if (!words->items[i][0] || strlen(words->items[i]) >= PATH_MAX)
			continue;
		struct reach reach;
		if (look_at(in, words->items[i], &reach) && reach.exists &&
		    reach.level <= REACH_BLANK && !reach.is_holder)
			name(in, "the command was given a path that it can't read", reach, "");
	}
}

static bool has_printed(const struct failed_command *command, const char *word)
{
	for (size_t i = 0; i < command->outputs.count; i++)
		if (strcasestr(command->outputs.items[i], word))
			return true;
	return false;
}

static void name_calls(const struct inquiry *in)
{
	for (enum refused_call kind = 0; kind < REFUSED_COUNT; kind++) {
		const struct call_description *call = refused_calls_since(
			&in->supervisor->refused_calls, kind, in->command->exec_number);
		if (!call || (call->word && !has_printed(in->command, call->word)))
			continue;
		bool has_flag = call->flag && !tier_find_gap(in->supervisor->plan->policy->tier,
							     call->flag + strlen("--"));
		result_note(in->result, "refused %s%s%s", call->text,
			    has_flag ? ". To allow that, in a weaker sandbox: " : "",
			    has_flag ? advise(in, call->flag) : "");
	}
}

static bool name_port(const struct strings *texts, uint16_t port)
{
	for (size_t i = 0; i < texts->count; i++)
		if (complaints_name_port(texts->items[i], port))
			return true;
	return false;
}

static bool is_forwarded(const struct supervisor *supervisor, uint16_t port)
{
	const struct network_policy *network = &supervisor->plan->policy->network;
	for (size_t i = 0; i < network->host_port_count; i++)
		if (network->host_ports[i] == port)
			return true;
	const struct brokers *brokers = supervisor->parts.brokers;
	return brokers && published_find(brokers_published(brokers), port);
}

/*
 * The kernel lists the host's servers, so nothing is connected to. Any of them may run code, so
 * only a port in the arguments gets the flag. "conn" is in ECONNREFUSED too.
 */
static void name_host_port(const struct inquiry *in)
{
	if (!in->command->tells_terminal || !has_printed(in->command, "conn") ||
	    tier_find_gap(in->supervisor->plan->policy->tier, "host-port"))
		return;
	struct pool *pool = &in->result->pool;
	struct port_set ports = { 0 };
	AUTO_CLOSE int fd =
		socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC | SOCK_NONBLOCK, NETLINK_SOCK_DIAG);
	if (fd < 0 || listening_find(fd, &ports) < 0)
		return;
	for (size_t i = 0, told = 0; i < ports.count && told < LINES_MAX; i++) {
		uint16_t port = ports.items[i];
		bool is_given = name_port(&in->command->words, port);
		if (is_forwarded(in->supervisor, port) ||
		    !(is_given || name_port(&in->command->outputs, port)))
			continue;
		const char *advice =
			pool_printf(pool, IF_TRUSTED "--host localhost:%u gives the flag", port);
		if (is_given)
			advice = pool_printf(pool, "To reach it: %s",
					     advise(in, pool_printf(pool, "--host-port %u", port)));
		result_note(
			in->result,
			"a server of the host's listens on localhost:%u, but inside, localhost is the sandbox's own. %s",
			port, advice);
		told++;
	}
}

bool blame_is_due(const struct result *result)
{
	return result->started && result->exit_code != 0 &&
	       (result->outcome == OUTCOME_EXITED || result->outcome == OUTCOME_SIGNALED);
}

void blame(const struct supervisor *supervisor, const struct failed_command *command,
	   struct result *result)
{
	struct inquiry in = { supervisor, command, result };
	name_calls(&in);
	name_descriptor(&in);
	name_host_port(&in);
	for (size_t i = 1; i < min_u64(command->words.count, ARGUMENTS_MAX); i++)
		name_sockets(&in, command->words.items[i], false);
	for (size_t i = 0; i < command->outputs.count; i++)
		read_output(&in, command->outputs.items[i]);
	read_arguments(&in);
}

void blame_run(const struct supervisor *supervisor, struct result *result)
{
	if (!blame_is_due(result) || supervisor->request->lasting)
		return;
	const char *outputs[] = { output_tail_text(&result->pool, &supervisor->terminal.tail),
				  output_tail_text(&result->pool, &supervisor->streams.tail) };
	const struct plan *plan = supervisor->plan;
	blame(supervisor,
	      &(struct failed_command){ plan->policy->command,
					{ outputs, COUNT_OF(outputs) },
					plan->directory,
					.tells_terminal = isatty(STDERR_FILENO) },
	      result);
}
