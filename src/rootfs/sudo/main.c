/*
 * The sandbox's sudo. It guards nothing: anyone in the sandbox may have root. Only inside a VM has
 * it a privilege of its own. It is static, since it runs in any image.
 */
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "init/sudo.h"
#include "rootfs/sudo/become.h"
#include "rootfs/sudo/request.h"

#define SYSTEM_PATH SUDO_FOLDER ":/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
#define COMMAND_SHOWN_MAX 4096

/* The sandbox's user can signal every process in it, while root can't signal that user's. */
static const char *const KILL_PROGRAMS[] = { "kill", "pkill", "killall", NULL };

/* Packages' scripts expect the system's python3 or perl, and not that of a version manager. */
static const char *const PACKAGE_PROGRAMS[] = { "apt",  "apt-get",          "aptitude",
						"dpkg", "dpkg-reconfigure", NULL };

static void add_folders(struct pool *pool, struct strings *folders, const char *path)
{
	for (const char *at = path; *at; at += strspn(at, ":")) {
		size_t size = strcspn(at, ":");
		if (*at == '/')
			strings_add_new(pool, folders, pool_copy(pool, at, size));
		at += size;
	}
}

static const char *joined(struct pool *pool, const struct strings *words, const char *separator)
{
	AUTO_TEXT struct text line = { 0 };
	for (size_t i = 0; i < words->count; i++)
		text_printf(&line, "%s%s", i > 0 ? separator : "", words->items[i]);
	return pool_text(pool, &line);
}

static const char *search_path(struct pool *pool, const char *program)
{
	struct strings folders = { 0 };
	const char *callers = getenv("PATH") ?: "";
	if (!strstr(pool_printf(pool, ":%s:", callers), ":" SUDO_FOLDER ":"))
		add_folders(pool, &folders, SUDO_FOLDER);
	if (listed(PACKAGE_PROGRAMS, basename(program)))
		add_folders(pool, &folders, SYSTEM_PATH);
	add_folders(pool, &folders, callers);
	add_folders(pool, &folders, SYSTEM_PATH);
	return joined(pool, &folders, ":");
}

static struct strings command_for(struct pool *pool, const struct request *request,
				  const struct account *target)
{
	if (!request->wants_login && !request->wants_shell)
		return request->command;
	struct strings command = { 0 };
	const char *shell = request->wants_shell ? getenv("SHELL") : NULL;
	strings_add(pool, &command, shell && shell[0] ? pool_string(pool, shell) : target->shell);
	if (request->command.count > 0) {
		strings_add(pool, &command, "-c");
		strings_add(pool, &command, request_shell_line(pool, request));
	}
	return command;
}

static int set_environment(struct pool *pool, const struct request *request,
			   const struct account *target, const struct strings *command,
			   struct error *err)
{
	struct account caller;
	const char *number = pool_printf(pool, "#%u", getuid());
	bool is_known = account_find(pool, number, NULL, &caller, err) == 0;
	const char *home = getenv("HOME");
	const char *const values[][2] = {
		{ "HOME", request->keeps_home && home ? home : target->home },
		{ "USER", target->name },
		{ "LOGNAME", target->name },
		{ "SHELL", target->shell },
		{ "PATH", search_path(pool, command->items[0]) },
		{ "SUDO_USER", is_known ? caller.name : number },
		{ "SUDO_UID", pool_printf(pool, "%u", getuid()) },
		{ "SUDO_GID", pool_printf(pool, "%u", getgid()) },
		{ "SUDO_COMMAND",
		  pool_printf(pool, "%.*s", COMMAND_SHOWN_MAX, joined(pool, command, " ")) },
	};
	for (size_t i = 0; i < COUNT_OF(values); i++)
		pool->failed |= setenv(values[i][0], values[i][1], true) < 0;

	/* Or a package's question would wait for an answer from no one. */
	if (!isatty(STDIN_FILENO))
		pool->failed |= setenv("DEBIAN_FRONTEND", "noninteractive", false) < 0;
	for (size_t i = 0; i < request->variables.count; i++)
		pool->failed |= putenv((char *)request->variables.items[i]) != 0;
	return pool_check(pool, err);
}

static bool needs_change(const struct account *target, const char *program)
{
	bool is_caller = target->uid == getuid() && target->uid == geteuid() &&
			 target->gid == getgid() && target->gid == getegid();
	return !is_caller && (target->uid != 0 || become_is_inside() ||
			      !listed(KILL_PROGRAMS, basename(program)));
}

static int change_folder(struct pool *pool, const struct request *request,
			 const struct account *target, struct error *err)
{
	const char *folder = request->directory;
	if (folder && (same(folder, "~") || after_prefix(folder, "~/")))
		folder = pool_printf(pool, "%s%s", target->home, folder + 1);
	if (folder && chdir(folder) < 0)
		return fail(err, -errno, "enter %s", folder);
	if (!folder && request->wants_login && chdir(target->home) < 0)
		fprintf(stderr, "sudo: cannot enter %s: %s\n", target->home, error_reason(-errno));
	return 0;
}

/* Returns only on failure, or when the command goes to the background. */
static int run(struct pool *pool, const struct request *request, char **argv, struct error *err)
{
	struct account target;
	uid_t default_uid = request->group ? getuid() : 0;
	const char *user = request->user ?: pool_printf(pool, "#%u", default_uid);
	if (account_find(pool, user, request->group, &target, err) < 0)
		return err->code;
	struct strings command = command_for(pool, request, &target);
	if (set_environment(pool, request, &target, &command, err) < 0)
		return err->code;

	const char *program = command.items[0];
	if (request->wants_login)
		command.items[0] = pool_printf(pool, "-%s", basename(program));
	if ((needs_change(&target, program) && become(&target, program, argv, err) < 0) ||
	    change_folder(pool, request, &target, err) < 0)
		return err->code;
	umask(umask(0) | S_IWGRP | S_IWOTH);

	pid_t pid = request->wants_background ? fork() : 0;
	if (pid != 0)
		return pid < 0 ? fail(err, -errno, "start %s", program) : 0;
	if (request->wants_background)
		setpgid(0, 0);
	execvp(program, (char *const *)command.items);
	return errno == ENOENT ? refuse(err, "%s: command not found", program)
			       : fail(err, -errno, "run %s", program);
}

static int dispatch(struct pool *pool, char **argv, struct error *err)
{
	struct request request;
	if (request_parse(pool, argv, &request, err) < 0)
		return err->code;
	if (request.action == ACTION_RUN)
		return run(pool, &request, argv, err);
	if (request.action == ACTION_HELP)
		fputs(REQUEST_HELP, stdout);
	if (request.action == ACTION_VERSION)
		puts("sudo of hutch " HUTCH_VERSION);
	if (request.action == ACTION_LIST)
		puts(request.command.count > 0
			     ? joined(pool, &request.command, " ")
			     : "You may run these commands in this sandbox:\n    (ALL : ALL) NOPASSWD: ALL");
	return 0;
}

int main(int argc, char **argv)
{
	(void)argc;
	AUTO_POOL struct pool pool = { 0 };
	struct error err;
	if (dispatch(&pool, argv, &err) == 0)
		return EXIT_SUCCESS;
	AUTO_TEXT struct text message = { 0 };
	text_put_printable(&message, err.text);
	fprintf(stderr, "sudo: %s\n", text_string(&message));
	return EXIT_FAILURE;
}
