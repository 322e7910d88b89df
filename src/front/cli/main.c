/* Finds the subcommand, and answers --help for all of them. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/path.h"
#include "base/suggest.h"
#include "changes/mount/cow.h"
#include "front/cli/cli.h"
#include "front/cli/prepared.h"
#include "front/lib/queue.h"
#include "lasting/control.h"
#include "lasting/control_run.h"
#include "policy/options.h"
#include "policy/paths.h"
#include "rootfs/image_source.h"

static int version(const char *const *words)
{
	(void)words;
	puts("hutch " HUTCH_VERSION);
	return console_finish_output(0);
}

/* The name of the subcommand stands before its words. */
static int hand_over(const char *program, const char *const *words)
{
	AUTO_POOL struct pool pool = { 0 };
	struct error err;
	const char *path;
	if (plan_find_helper(&pool, &(struct strings){ 0 }, program, &path, &err) == 0) {
		execv(path, (char *const *)words - 2);
		fail(&err, -errno, "run %s", path);
	}
	return console_refuse(&err);
}

static int review(const char *const *words)
{
	return hand_over(COW_PROGRAM, words);
}

/* The fork of a sandbox that runs is started too. */
static int fork_sandbox(const char *const *words)
{
	AUTO_LAYER struct layer layer = LAYER_CLOSED;
	const char *tag, *name = layer_split_name(&layer.pool, words[0] ?: "", &tag);
	if (layer_find(&layer, paths_store(&layer.pool), name, false, &(struct error){ 0 }) < 0 ||
	    !control_is_running(&layer))
		return review(words);
	int status = -1;
	pid_t child = fork();
	if (child == 0)
		_exit(review(words));
	waitpid(child, &status, 0);
	if (status != 0)
		return EXIT_HUTCH_FAILED;
	if (cli_start(words + 1) == 0)
		return 0;
	struct error err;
	refuse_as(&err, ERROR_STOPPED,
		  words[2] ? "the forks have been made, but not all have started"
			   : "the fork has been made, but is stopped");
	return console_refuse(&err);
}

static int explain(const char *const *words)
{
	struct error err;
	return words[0] && run_refuse_name(words[0], &err) < 0 ? console_refuse(&err)
							       : cli_explain(words);
}

static int image(const char *const *words)
{
	return hand_over(IMAGE_PROGRAM, words);
}

static int mcp(const char *const *words)
{
	return hand_over("hutch-mcp", words);
}

static int serve(const char *const *words)
{
	return hand_over("hutch-serve", words);
}

static int batch(const char *const *words)
{
	return hand_over("hutch-batch", words);
}

static int help(const char *const *words);

/* Where the words of a command for the sandbox begin, if no "--" says so. */
enum command_place {
	NO_COMMAND,
	COMMAND_FIRST,
	COMMAND_AFTER_NAME,
};

/* clang-format off */
static const struct subcommand {
	const char *name;
	int (*run)(const char *const *words);
	enum command_place command;
	bool is_destructive; /* it can overwrite or delete files, or end processes */
} SUBCOMMANDS[] = {
	{ "run",       cli_run,     COMMAND_FIRST },
	{ "explain",   explain,     COMMAND_AFTER_NAME },
	{ "exec",      cli_exec,    COMMAND_AFTER_NAME },
	{ "attach",    cli_attach },
	{ "doctor",    cli_doctor },
	{ "approve",   cli_approve },
	{ "log",       cli_log },
	{ "login",     cli_login },
	{ "logout",    cli_logout,  .is_destructive = true },
	{ "init",      cli_init },
	{ "trust",     cli_trust },
	{ "create",    cli_create },
	{ "start",     cli_start },
	{ "stop",      cli_stop,    .is_destructive = true },
	{ "pause",     cli_pause },
	{ "update",    cli_update },
	{ "cp",        cli_cp,      .is_destructive = true },
	{ "diff",      review },
	{ "apply",     review,      .is_destructive = true },
	{ "undo",      review,      .is_destructive = true },
	{ "redo",      review,      .is_destructive = true },
	{ "accept",    review,      .is_destructive = true },
	{ "ls",        review },
	{ "rm",        review,      .is_destructive = true },
	{ "prune",     review,      .is_destructive = true },
	{ "snapshot",  review },
	{ "restore",   review,      .is_destructive = true },
	{ "fork",      fork_sandbox },
	{ "image",     image },
	{ "mcp",       mcp },
	{ "serve",     serve },
	{ "batch",     batch },
	{ "help",      help },
	{ "--help",    help },
	{ "-h",        help },
	{ "version",   version },
	{ "--version", version },
};
/* clang-format on */

static const struct subcommand *find_subcommand(const char *name)
{
	for (size_t i = 0; i < COUNT_OF(SUBCOMMANDS); i++)
		if (same(name, SUBCOMMANDS[i].name))
			return &SUBCOMMANDS[i];
	return NULL;
}

/* As for options_split(), a value may begin with one dash, but not with two. */
static bool is_followed_by_value(const char *const *words)
{
	const struct option_spec *option = option_find(after_prefix(words[0], "--"));
	return option && option->argument && words[1] && !after_prefix(words[1], "--");
}

/* Looks wherever an option may stand: up to "--", or to the command for the sandbox. */
static bool has_flag(const struct subcommand *subcommand, const char *const *words,
		     const char *flag)
{
	enum command_place command = subcommand->command;
	for (; *words && !same(*words, "--"); words++) {
		if (same(*words, flag))
			return true;
		bool is_option = (*words)[0] == '-';
		if (is_option && is_followed_by_value(words))
			words++;
		else if (!is_option && command == COMMAND_AFTER_NAME)
			command = COMMAND_FIRST;
		else if (!is_option && command == COMMAND_FIRST)
			return false;
	}
	return false;
}

/* Of two that are as near, the harmless one wins. Returns NULL if none is near. */
static const struct subcommand *nearest_subcommand(const char *typed)
{
	struct suggestion suggestion = { .typed = typed };
	for (size_t i = 0; i < COUNT_OF(SUBCOMMANDS); i++)
		if (!SUBCOMMANDS[i].is_destructive)
			suggestion_offer(&suggestion, SUBCOMMANDS[i].name);
	for (size_t i = 0; i < COUNT_OF(SUBCOMMANDS); i++)
		if (SUBCOMMANDS[i].is_destructive)
			suggestion_offer(&suggestion, SUBCOMMANDS[i].name);
	return suggestion.best ? find_subcommand(suggestion.best) : NULL;
}

static bool is_on_path(const char *name)
{
	AUTO_POOL struct pool pool = { 0 };
	char *rest = (char *)pool_string(&pool, getenv("PATH") ?: "");
	for (const char *folder; (folder = strsep(&rest, ":"));)
		if (folder[0] && access(path_join(&pool, folder, name), X_OK) == 0)
			return true;
	return false;
}

/* People and agents run a hint unread, so a guess must be harmless even when it is wrong. */
static int refuse_unknown(const char *typed, bool has_arguments)
{
	const struct subcommand *nearest = nearest_subcommand(typed);
	struct error err;
	refuse_as(&err, ERROR_USAGE, "unknown command '%.64s'", typed);
	if (!nearest && typed[0] == '-')
		error_advise(&err, "Options go after the subcommand. See: hutch --help");
	else if (!nearest || is_on_path(typed))
		error_advise(&err, "To run it in a sandbox: hutch run %.64s%s", typed,
			     has_arguments ? " ..." : "");
	else if (nearest->is_destructive)
		error_advise(&err, "To read about the nearest one: hutch help %s", nearest->name);
	else
		error_advise(&err, "Did you mean 'hutch %s'?", nearest->name);
	return console_refuse(&err);
}

/* Otherwise a descriptor of ours would take the place of a closed stream, and go to the command. */
static bool fill_closed_streams(void)
{
	for (int fd = 0; fd <= STDERR_FILENO; fd++)
		if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) != fd)
			return false;
	return true;
}

static int help(const char *const *words)
{
	if (!words[0] || find_subcommand(words[0]))
		return cli_help(words[0]);
	struct error err;
	refuse_as(&err, ERROR_USAGE, "there is no help on '%.64s'. For the commands: hutch help",
		  words[0]);
	return console_refuse(&err);
}

int main(int argc, char **argv)
{
	if (!fill_closed_streams())
		return EXIT_HUTCH_FAILED;

	/* Under a mask such as 177, no later run could enter the folders that this one makes. */
	umask(umask(0) & ~(mode_t)S_IRWXU);
	struct error err;
	if (console_check_error_fd(&err) < 0) {
		console_say(err.text);
		return EXIT_HUTCH_FAILED;
	}
	if (argc < 2) {
		refuse_as(
			&err, ERROR_USAGE,
			"usage: hutch run [OPTIONS] [--] COMMAND [ARG...]. For more: hutch --help");
		return console_refuse(&err);
	}

	const char *const *words = (const char *const *)argv + 2;
	if (same(argv[1], QUEUE_FLAG))
		return prepared_serve(words);
	if (same(argv[1], PREPARED_AGAIN_FLAG))
		return prepared_job_again(words);
	const struct subcommand *subcommand = find_subcommand(argv[1]);
	if (!subcommand)
		return refuse_unknown(argv[1], argc > 2);
	if (has_flag(subcommand, words, "--help") || has_flag(subcommand, words, "-h"))
		return cli_help(subcommand->name);

	/* Whoever asks for JSON finds an error there too, unless they have named another place. */
	if (has_flag(subcommand, words, "--json"))
		setenv(CONSOLE_ERROR_FD_VARIABLE, "1", false);
	return subcommand->run(words);
}
