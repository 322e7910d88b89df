/* hutch-review: hutch runs it for the subcommands that concern layers, and around a --cow run. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/channel.h"
#include "base/console.h"
#include "base/ids.h"
#include "base/program.h"
#include "changes/commands.h"
#include "changes/follow.h"
#include "changes/libgit2/client.h"
#include "changes/mount/passing.h"
#include "policy/paths.h"
#include "result/result.h"

#define AGE_FLAG "--older-than"

static const char *const TASKS[] = { "--mirror", "--follow", "--record", "--settle", NULL };

/* clang-format off */
static const struct command {
	const char *name;
	command_fn *run;
	size_t least, most; /* names */
	bool takes_paths;
	const char *flags[6];
} COMMANDS[] = {
	{ "diff",     command_diff,     0, 1,        true,  { "--stat", "--json", "--ignored" } },
	{ "apply",    command_apply,    0, 1,        true,  { "--allow-risky", "-i", "--interactive", "--ours", "--theirs" } },
	{ "undo",     command_undo,     0, 0,        true,  { "--dry-run" } },
	{ "redo",     command_redo,     0, 0,        false, { "--dry-run" } },
	{ "accept",   command_accept,   0, 0,        true },
	{ "ls",       command_ls,       0, 0,        false, { "--json" } },
	{ "rm",       command_rm,       1, SIZE_MAX, false, { "--force" } },
	{ "prune",    command_prune,    0, 0,        false, { AGE_FLAG, "--dry-run" } },
	{ "snapshot", command_snapshot, 2, 2,        false, { "--remove" } },
	{ "restore",  command_restore,  2, 2 },
	{ "fork",     command_fork,     2, SIZE_MAX },
};
/* clang-format on */

/* In a user namespace, our capabilities reach the files that are ours, and no others. */
void raise_file_access(void)
{
	struct rlimit files = { 0 };
	if (getrlimit(RLIMIT_NOFILE, &files) == 0)
		setrlimit(RLIMIT_NOFILE, &(struct rlimit){ files.rlim_max, files.rlim_max });
	signal(SIGXFSZ, SIG_IGN);
	ids_take_rights();
}

static int parse(const struct command *command, const char *const *words, struct invocation *call,
		 struct error *err)
{
	for (; *words; words++) {
		const char *word = *words,
			   *flag = after_prefix(word, AGE_FLAG "=") ? AGE_FLAG : word;
		if (call->has_dashes || word[0] != '-')
			strings_add(&call->pool,
				    call->has_dashes || (command->takes_paths && command->most == 0)
					    ? &call->paths
					    : &call->names,
				    word);
		else if (same(word, "--") && command->takes_paths)
			call->has_dashes = true;
		else if (!listed(command->flags, flag))
			return refuse_as(err, ERROR_USAGE,
					 "unknown option %.64s. See: hutch help %s", word,
					 command->name);
		else if (same(flag, AGE_FLAG) &&
			 !(call->value = after_prefix(word, AGE_FLAG "=") ?: *++words))
			return refuse_as(err, ERROR_USAGE, AGE_FLAG " needs a time, such as 7d");
		else
			strings_add(&call->pool, &call->flags, flag);
	}
	if (call->names.count < command->least || call->names.count > command->most)
		return refuse_as(err, ERROR_USAGE, "too %s names%s. See: hutch help %s",
				 call->names.count < command->least ? "few" : "many",
				 command->takes_paths ? "; paths go after '--'" : "",
				 command->name);
	return pool_check(&call->pool, err);
}

/* The words are the task, the store, a name and an argument. */
static int do_task(char **words, struct layer *layer, const int *mount_fds, struct text *report,
		   struct error *err)
{
	if (same(words[0], "--follow"))
		return follow_host(layer, mount_fds, report, err);
	if (same(words[0], "--record"))
		return finish_command(layer, err);
	if (same(words[0], "--settle"))
		return finish_run(layer, same(words[3], "disposable"), report, err);
	char *rest;
	uid_t uid = (uid_t)strtoul(words[3], &rest, 10);
	return mirror_make(layer, uid, (gid_t)strtoul(rest + (rest[0] == ':'), NULL, 10), err);
}

/* The run hands us its lock, and then its mounts. */
static int serve_run(char **words)
{
	AUTO_LAYER struct layer layer = LAYER_CLOSED;
	AUTO_TEXT struct text report = { 0 };
	struct error err;
	int fds[CHANNEL_PASSED_FDS];
	if (channel_take_fds(PROGRAM_PASSED_FD, fds) < 0)
		return EXIT_FAILURE;
	raise_file_access();
	const char *id = after_prefix(words[2], SEALED_FOLDER "/");
	int status = (id ? layer_find_passing(&layer, words[1], id, &err)
			 : layer_find(&layer, words[1], words[2], false, &err))
			     ?: layer_load(&layer, &err);
	if (status == 0)
		status = do_task(words, &layer, fds + 1, &report, &err);
	libgit2_stop();
	if (status < 0)
		text_put_printable(&report, err.text);
	write_all(PROGRAM_PASSED_FD, text_string(&report), report.size);
	return status < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}

/* The run takes our channel to the sweep over. Other chores can't wait for its end. */
static int serve_passing(const char *store, const char *from)
{
	struct invocation call = { .store = store, .sweep_fd = -1 };
	AUTO_SAVED struct saved saved = SAVED_CLOSED;
	AUTO_DRAFT struct draft draft = DRAFT_CLOSED;
	struct passing_answer answer = { 0 };
	answer.status = snapshots_make_passing(&call, from, &saved, &draft, &answer.err);
	snprintf(answer.id, sizeof(answer.id), "%s", draft.id ?: "");
	if (call.chores.deep_id[0] || call.chores.copy_id[0]) {
		sweep_release(&call.sweep_fd, &call.chores);
		invocation_start_sweep(&call);
	}
	if (send(PROGRAM_PASSED_FD, &answer, sizeof(answer), MSG_NOSIGNAL) > 0 &&
	    answer.status == 0 &&
	    channel_pass_fds(PROGRAM_PASSED_FD, (const int[]){ draft.fd, call.sweep_fd, -1 }) == 0)
		recv(PROGRAM_PASSED_FD, &answer, 1, 0);
	libgit2_stop();
	pool_free(&call.pool);
	return EXIT_SUCCESS;
}

int main(int argc, char **argv)
{
	if (argc == 4 && same(argv[1], PASSING_TASK))
		return serve_passing(argv[2], argv[3]);
	if (argc == 5 && listed(TASKS, argv[1]))
		return serve_run(argv + 1);
	for (const struct command *command = COMMANDS;
	     argc > 1 && command < COMMANDS + COUNT_OF(COMMANDS); command++) {
		if (!same(command->name, argv[1]))
			continue;
		struct invocation call = { .sweep_fd = -1 };
		struct error err;
		call.store = paths_store(&call.pool);
		int status = parse(command, (const char *const *)argv + 2, &call, &err)
				     ?: command->run(&call, &err);
		if (status >= 0)
			status = libgit2_check(&err);
		libgit2_stop();
		call.chores.sweeps |= status < 0;
		sweep_release(&call.sweep_fd, &call.chores);
		pool_free(&call.pool);
		return console_finish_output(status < 0 ? console_refuse(&err) : EXIT_SUCCESS);
	}
	console_say("this program is started by hutch. See: hutch --help");
	return EXIT_HUTCH_FAILED;
}
