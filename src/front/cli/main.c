#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/suggest.h"
#include "changes/mount/cow.h"
#include "front/cli/cli.h"
#include "lasting/control.h"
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
	if (cli_asks_for_help(words))
		return cli_help(words[-1]);
	return hand_over(COW_PROGRAM, words);
}

/* The fork of a sandbox that runs is started too. */
static int fork_sandbox(const char *const *words)
{
	AUTO_LAYER struct layer layer = LAYER_CLOSED;
	if (!words[0] ||
	    layer_find(&layer, paths_store(&layer.pool), words[0], false, &(struct error){ 0 }) <
		    0 ||
	    !control_is_running(&layer))
		return review(words);
	int status = -1;
	pid_t child = fork();
	if (child == 0)
		_exit(review(words));
	waitpid(child, &status, 0);
	if (status == 0 && cli_start(words + 1) == 0)
		return 0;
	if (status == 0)
		console_say("the fork has been made, but is stopped");
	return EXIT_HUTCH_FAILED;
}

static int image(const char *const *words)
{
	return listed(words, "--help") || listed(words, "-h") ? cli_help("image")
							      : hand_over(IMAGE_PROGRAM, words);
}

static int mcp(const char *const *words)
{
	return cli_asks_for_help(words) ? cli_help("mcp") : hand_over("hutch-mcp", words);
}

static int batch(const char *const *words)
{
	return hand_over("hutch-batch", words);
}

static int help(const char *const *words)
{
	return cli_help(words[0]);
}

static const struct {
	const char *name;
	int (*run)(const char *const *words);
} SUBCOMMANDS[] = {
	{ "run", cli_run },       { "explain", cli_explain },
	{ "doctor", cli_doctor }, { "approve", cli_approve },
	{ "log", cli_log },       { "diff", review },
	{ "apply", review },      { "undo", review },
	{ "redo", review },       { "accept", review },
	{ "ls", review },         { "rm", review },
	{ "prune", review },      { "snapshot", review },
	{ "restore", review },    { "fork", fork_sandbox },
	{ "help", help },         { "--help", help },
	{ "-h", help },           { "version", version },
	{ "--version", version }, { "init", cli_init },
	{ "trust", cli_trust },   { "image", image },
	{ "create", cli_create }, { "exec", cli_exec },
	{ "start", cli_start },   { "stop", cli_stop },
	{ "update", cli_update }, { "cp", cli_cp },
	{ "mcp", mcp },           { "batch", batch },
};

/* Otherwise a descriptor of ours would take the place of a closed stream, and go to the command. */
static bool fill_closed_streams(void)
{
	for (int fd = 0; fd <= STDERR_FILENO; fd++)
		if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) != fd)
			return false;
	return true;
}

int main(int argc, char **argv)
{
	if (!fill_closed_streams())
		return EXIT_HUTCH_FAILED;
	if (argc < 2) {
		console_say(
			"usage: hutch run [OPTIONS] [--] COMMAND [ARG...]. For more: hutch --help");
		return EXIT_HUTCH_FAILED;
	}

	struct suggestion suggestion = { .typed = argv[1] };
	for (size_t i = 0; i < COUNT_OF(SUBCOMMANDS); i++)
		if (same(argv[1], SUBCOMMANDS[i].name))
			return SUBCOMMANDS[i].run((const char *const *)argv + 2);
	for (size_t i = 0; i < COUNT_OF(SUBCOMMANDS); i++)
		suggestion_offer(&suggestion, SUBCOMMANDS[i].name);

	struct error err;
	refuse(&err, "unknown command '%.64s'", argv[1]);
	if (suggestion.best)
		error_advise(&err, "Did you mean 'hutch %s'?", suggestion.best);
	else
		error_advise(&err, "To run it in a sandbox: hutch run %.64s%s", argv[1],
			     argc > 2 ? " ..." : "");
	return console_refuse(&err);
}
