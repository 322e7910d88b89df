/* `hutch trust`. The file is read once, so what is recorded is what was shown. */
#include "policy/definition/trust.h"

#include <stdio.h>
#include <strings.h>
#include <termios.h>
#include <unistd.h>

#include "base/path.h"
#include "front/cli/cli.h"
#include "policy/definition/merge.h"
#include "policy/definition/source.h"
#include "policy/paths.h"

#define EXIT_DECLINED 1

struct request {
	const char *file; /* or NULL */
	bool yes, forget;
};

static int read_request(const char *const *words, struct request *request, struct error *err)
{
	for (; *words; words++) {
		if (same(*words, "--yes") || same(*words, "-y"))
			request->yes = true;
		else if (same(*words, "--forget"))
			request->forget = true;
		else if ((*words)[0] != '-' && !request->file)
			request->file = *words;
		else
			return refuse_as(err, ERROR_USAGE,
					 "usage: hutch trust [FILE] [--yes | --forget]");
	}
	return 0;
}

static int locate(struct pool *pool, const struct request *request, const char **path,
		  struct error *err)
{
	if (request->file) {
		int status = source_locate(pool, &(struct policy){ 0 }, request->file, path, err);
		return status == -ENOENT && *path ? 0 : status;
	}
	const char *cwd = paths_cwd(pool);
	if (!cwd)
		return fail(err, -ENOENT, "find the current folder");
	*path = source_find_projects(pool, cwd);
	return 0;
}

static void show_text(struct pool *pool, const char *text)
{
	text = after_prefix(text, "\xef\xbb\xbf") ?: text;
	for (unsigned number = 1; *text; number++) {
		size_t size = strcspn(text, "\n");
		console_print("%4u  %s", number,
			      pool_copy(pool, text, size - (size > 0 && text[size - 1] == '\r')));
		text += size + (text[size] == '\n');
	}
}

/* This comes last, and from what was parsed, so no layout of the file can keep a grant unseen. */
static void show_loosening(const struct source *source, const struct setting_list *below)
{
	size_t count = 0;
	for (size_t i = 0; i < source->settings.count; i++) {
		const struct setting *setting = &source->settings.items[i];
		if (!merge_loosens(setting, below))
			continue;
		if (count++ == 0)
			puts("\nThese loosen the sandbox:");
		console_print("%4s  %s: %s", strrchr(setting->origin, ':') + 1,
			      setting->option->name, merge_value(setting));
	}
	if (count == 0)
		puts("\nNothing in it loosens the sandbox, unless a profile is stricter.");
}

static bool user_confirms(void)
{
	char answer[16];
	tcflush(STDIN_FILENO, TCIFLUSH);
	printf("\nTrust this content? [y/N] ");
	fflush(stdout);
	return fgets(answer, sizeof(answer), stdin) &&
	       (strcasecmp(answer, "y\n") == 0 || strcasecmp(answer, "yes\n") == 0);
}

/* Returns the exit status, or a negative errno. */
static int trust(struct pool *pool, const char *path, bool has_answer, struct error *err)
{
	struct source source = { .format = SOURCE_EITHER }, user = { 0 };
	struct setting_list below = { 0 };
	if (source_read_projects(pool, path, &source, err) < 0 ||
	    source_read_users(pool, DEFINITION_FILE_NAME, &user, err) < 0)
		return err->code;
	if (!source.name)
		return refuse_as(err, ERROR_NOT_FOUND, "there is no %s. To write one: hutch init",
				 path);
	if (user.name && !same(user.place.path, path))
		merge_settings(pool, &below, &user.settings);

	console_print("%s", path);
	show_text(pool, source.text);
	show_loosening(&source, &below);
	if (fflush(stdout) != 0)
		return fail(err, -errno, "show %s", source.name);
	if (trust_has_content(pool, &source)) {
		puts("\nYou have trusted this content already.");
		return 0;
	}
	if (!has_answer && !(isatty(STDIN_FILENO) && isatty(STDOUT_FILENO)))
		return refuse_as(err, ERROR_USAGE,
				 "there is no terminal to ask on. If you have read the file and "
				 "trust it, add --yes");
	if (!has_answer && !user_confirms()) {
		puts("Not trusted.");
		return EXIT_DECLINED;
	}
	if (trust_record(pool, &source, err) < 0)
		return err->code;
	puts("\nTrusted, until it grants more or guards less.");
	return 0;
}

static int forget(struct pool *pool, const char *path, struct error *err)
{
	int status = trust_forget(pool, path, err);
	if (status >= 0)
		console_print(status ? "%s is no longer trusted." : "%s was not trusted.", path);
	return status < 0 ? status : 0;
}

int cli_trust(const char *const *words)
{
	AUTO_POOL struct pool pool = { 0 };
	struct request request = { 0 };
	struct error err;
	const char *path = "";
	if (read_request(words, &request, &err) < 0 || locate(&pool, &request, &path, &err) < 0)
		return console_refuse(&err);
	int status =
		request.forget ? forget(&pool, path, &err) : trust(&pool, path, request.yes, &err);
	return status < 0 ? console_refuse(&err) : console_finish_output(status);
}
