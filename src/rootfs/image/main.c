/* hutch-image: hutch runs it for `hutch image`, and when a run needs an image that is not there. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>

#include "base/console.h"
#include "base/fd.h"
#include "base/program.h"
#include "base/suggest.h"
#include "policy/paths.h"
#include "result/result.h"
#include "rootfs/image/commands.h"
#include "rootfs/image/document.h"
#include "rootfs/image/install.h"

#define PLATFORM_FLAG "--platform"
#define JSON_FLAG "--json"

/* clang-format off */
static const struct command {
	const char *name;
	int (*run)(struct call *call, struct error *err);
	size_t least, most; /* names */
	const char *flag;
	bool adds;
} COMMANDS[] = {
	{ "pull",   commands_pull,   1, SIZE_MAX, PLATFORM_FLAG, true },
	{ "import", commands_import, 1, 2,        PLATFORM_FLAG, true },
	{ "ls",     commands_ls,     0, 0,        JSON_FLAG },
	{ "rm",     commands_rm,     1, SIZE_MAX, "" },
};
/* clang-format on */

static int parse(const struct command *command, char **words, struct call *call, struct error *err)
{
	for (; *words; words++) {
		const char *word = *words, *value = after_prefix(word, PLATFORM_FLAG "=");
		if (word[0] != '-')
			strings_add(&call->pool, &call->names, word);
		else if (!same(value ? PLATFORM_FLAG : word, command->flag))
			return refuse(err, "unknown option %.64s. See: hutch image --help", word);
		else if (same(word, JSON_FLAG))
			call->is_json = true;
		else if (!(call->platform = value ?: *++words) ||
			 !document_is_platform(call->platform))
			return refuse(err, PLATFORM_FLAG " needs linux/ARCH[/VARIANT], such as %s",
				      document_platform());
	}
	if (call->names.count < command->least || call->names.count > command->most)
		return refuse(err, "too %s words for '%s'. See: hutch image --help",
			      call->names.count < command->least ? "few" : "many", command->name);
	return pool_check(&call->pool, err);
}

static int run(const struct command *command, char **words, struct error *err)
{
	struct call call = { .image_store.fd = -1, .platform = document_platform() };
	struct ids ids = ids_find();
	int status = parse(command, words, &call, err);
	if (status == 0)
		status = image_store_open(&call.image_store, paths_store(&call.pool), &ids,
					  command->adds, err);
	if (status == 0 || (status == -ENOENT && !command->adds))
		status = command->run(&call, err);
	image_store_close(&call.image_store);
	pool_free(&call.pool);
	return status;
}

static int dispatch(char **words, struct error *err)
{
	if (!words[0])
		return refuse(
			err, "'hutch image' needs pull, import, ls or rm. See: hutch image --help");
	struct suggestion suggestion = { .typed = words[0] };
	for (size_t i = 0; i < COUNT_OF(COMMANDS); i++) {
		if (same(COMMANDS[i].name, words[0]))
			return run(&COMMANDS[i], words + 1, err);
		if (!same(COMMANDS[i].name, "rm"))
			suggestion_offer(&suggestion, COMMANDS[i].name);
	}
	refuse(err, "unknown command 'image %.64s'", words[0]);
	return suggestion.best
		       ? error_advise(err, "Did you mean 'hutch image %s'?", suggestion.best)
		       : error_advise(err, "There are pull, import, ls and rm");
}

/* The words are those that follow IMAGE_FETCH_FLAG. */
static int serve_run(char **words, size_t count)
{
	sigset_t none;
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	signal(SIGTERM, SIG_DFL);
	prctl(PR_SET_PDEATHSIG, SIGTERM, 0, 0, 0);

	uid_t uid = (uid_t)strtoul(words[1], NULL, 10);
	const struct ids ids = { uid > 0, uid, (gid_t)strtoul(words[2], NULL, 10) };
	struct image_store image_store;
	struct installation job = {
		.image_store = &image_store,
		.source = { IMAGE_NAMED, words[3], words[3][0] == '/' ? words[3] : NULL, words[4] },
		.platform = document_platform(),
		.suspects = { (const char **)words + 5, count - 5 },
	};
	struct error err;
	int status = image_store_open(&image_store, words[0], &ids, true, &err);
	if (status == 0 && job.source.path)
		status = image_source_inspect(&image_store.pool, &job.source, &err);
	status = status ?: install(&job, &(struct image_record){ 0 }, &err);
	image_store_close(&image_store);
	const char *answer = status < 0 ? err.text : IMAGE_FETCHED;
	write_all(PROGRAM_PASSED_FD, answer, strlen(answer));
	return status < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}

int main(int argc, char **argv)
{
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
	umask(077);
	if (argc >= 7 && same(argv[1], IMAGE_FETCH_FLAG))
		return serve_run(argv + 2, (size_t)argc - 2);
	if (argc < 2 || !same(argv[1], "image")) {
		console_say("this program is started by hutch. See: hutch image --help");
		return EXIT_HUTCH_FAILED;
	}
	struct error err;
	return console_finish_output(dispatch(argv + 2, &err) < 0 ? console_refuse(&err)
								  : EXIT_SUCCESS);
}
