#include "rootfs/sudo/request.h"

#include <ctype.h>
#include <getopt.h>
#include <limits.h>

#define OPTION_PRESERVE_ENV (UCHAR_MAX + 1)

const char REQUEST_HELP[] =
	"usage: sudo [OPTIONS] [NAME=VALUE...] [--] [COMMAND [ARG...]]\n"
	"Runs a command as root of this hutch sandbox. It never asks for a password.\n"
	"\n"
	"  -u, --user USER       run as USER, a name or #NUMBER\n"
	"  -g, --group GROUP     run with GROUP as the primary group\n"
	"  -i, --login           run the user's login shell, in their home folder\n"
	"  -s, --shell           run $SHELL\n"
	"  -D, --chdir DIR       start in DIR\n"
	"  -b, --background      don't wait for the command\n"
	"  -E, --preserve-env    keep HOME, as well as the rest of the environment\n"
	"  -H, --set-home        set HOME even with -E\n"
	"  -l, --list            say what may be run\n"
	"  -A -k -K -n -p -S -v  are about passwords, so they have nothing to do\n";

static const char LETTERS[] = "+:AbD:Eg:HhiKklnp:Ssu:Vv";
static const struct option NAMES[] = {
	{ "askpass", no_argument, NULL, 'A' },
	{ "background", no_argument, NULL, 'b' },
	{ "chdir", required_argument, NULL, 'D' },
	{ "group", required_argument, NULL, 'g' },
	{ "help", no_argument, NULL, 'h' },
	{ "list", no_argument, NULL, 'l' },
	{ "login", no_argument, NULL, 'i' },
	{ "non-interactive", no_argument, NULL, 'n' },
	{ "preserve-env", optional_argument, NULL, OPTION_PRESERVE_ENV },
	{ "prompt", required_argument, NULL, 'p' },
	{ "remove-timestamp", no_argument, NULL, 'K' },
	{ "reset-timestamp", no_argument, NULL, 'k' },
	{ "set-home", no_argument, NULL, 'H' },
	{ "shell", no_argument, NULL, 's' },
	{ "stdin", no_argument, NULL, 'S' },
	{ "user", required_argument, NULL, 'u' },
	{ "validate", no_argument, NULL, 'v' },
	{ "version", no_argument, NULL, 'V' },
	{ 0 },
};

static bool is_assignment(const char *word)
{
	size_t size = strcspn(word, "=/");
	return size > 0 && word[size] == '=' && word[0] != '-';
}

static bool lists_home(struct pool *pool, const char *names)
{
	return strstr(pool_printf(pool, ",%s,", names), ",HOME,") != NULL;
}

/* Marks each letter that is `given`. Assignments may stand among the options. */
static int read_options(struct pool *pool, char *const *argv, struct request *request, bool *given,
			struct error *err)
{
	int count = 0;
	while (argv[count])
		count++;
	for (optind = 0;;) {
		int at = optind ?: 1, letter = getopt_long(count, argv, LETTERS, NAMES, NULL);
		if (letter < 0 && optind == at && at < count && is_assignment(argv[at]))
			strings_add(pool, &request->variables, argv[optind++]);
		else if (letter < 0)
			return 0;
		else if (letter == ':')
			return refuse(err, "%s needs a value", argv[at]);
		else if (letter == '?')
			return refuse(err, "hutch's sudo does not take %s. See sudo --help",
				      argv[at]);
		else if (letter == OPTION_PRESERVE_ENV)
			given['E'] |= !optarg || lists_home(pool, optarg);
		else
			given[letter] = true;
		request->user = letter == 'u' ? optarg : request->user;
		request->group = letter == 'g' ? optarg : request->group;
		request->directory = letter == 'D' ? optarg : request->directory;
	}
}

static int choose_action(struct request *request, const bool *given, struct error *err)
{
	bool has_work = request->command.count > 0 || given['i'] || given['s'];
	if (given['h'] || given['V'])
		request->action = given['h'] ? ACTION_HELP : ACTION_VERSION;
	else if (given['i'] && given['s'])
		return refuse(err, "-i and -s don't go together");
	else if (has_work && (given['v'] || given['K']))
		return refuse(err, "-%c takes no command", given['v'] ? 'v' : 'K');
	else if (given['l'])
		request->action = ACTION_LIST;
	else if (has_work)
		request->action = ACTION_RUN;
	else if (given['v'] || given['k'] || given['K'])
		request->action = ACTION_NOTHING;
	else
		return refuse(err, "no command was given. See sudo --help");
	return 0;
}

int request_parse(struct pool *pool, char *const *argv, struct request *request, struct error *err)
{
	bool given[UCHAR_MAX + 1] = { false };
	*request = (struct request){ 0 };
	if (read_options(pool, argv, request, given, err) < 0)
		return err->code;
	for (argv += argv[0] ? optind : 0; *argv; argv++)
		strings_add(pool, &request->command, *argv);
	request->wants_login = given['i'];
	request->wants_shell = given['s'];
	request->wants_background = given['b'];
	request->keeps_home = given['E'] && !given['H'] && !given['i'];
	return pool_check(pool, err) ?: choose_action(request, given, err);
}

const char *request_shell_line(struct pool *pool, const struct request *request)
{
	AUTO_TEXT struct text line = { 0 };
	for (size_t i = 0; i < request->command.count; i++) {
		const char *at = request->command.items[i];
		text_printf(&line, "%s%s", i > 0 ? " " : "", *at ? "" : "''");
		for (; *at; at++)
			if (*at == '\n')
				text_put(&line, "'\n'");
			else if (isalnum((unsigned char)*at) || strchr("_-$", *at) || *at & 0x80)
				text_add(&line, at, 1);
			else
				text_printf(&line, "\\%c", *at);
	}
	return pool_text(pool, &line);
}
