#include "front/envd/interpreter_kernel.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/fd.h"
#include "kernel_sources.h"

#define INPUT_FD 3
#define PIPE_COUNT 5 /* the kernel's descriptors 0 to 4 */
#define EXIT_CANNOT_RUN 127

const struct language LANGUAGES[] = {
	/* -u is for what C code prints. */
	{ "python",
	  "py",
	  { "python3", "-u", "-" },
	  HUTCH_KERNEL_PY,
	  { "hutch_charts", HUTCH_CHARTS_PY, "hutch_display", HUTCH_DISPLAY_PY, "hutch_magics",
	    HUTCH_MAGICS_PY, "hutch_plots", HUTCH_PLOTS_PY } },
	{ "javascript", "js", { "node", "-" }, KERNEL_JS },
	{ "typescript", "ts", { "node", "-", "typescript" }, KERNEL_JS },
	{ "bash", "sh", { "bash", "-s" }, KERNEL_BASH },
	{ NULL },
};

const struct language *language_find(const char *name)
{
	for (const struct language *language = LANGUAGES; language->name; language++)
		if (!name[0] || !strcasecmp(name, language->name) ||
		    !strcasecmp(name, language->alias))
			return language;
	return NULL;
}

bool language_is_installed(const struct language *language, const json_t *env)
{
	AUTO_POOL struct pool pool = { 0 };
	const char *path = json_string_value(json_object_get(env, "PATH")) ?: getenv("PATH");
	for (const char *at = path ?: "/bin:/usr/bin"; *at; at += *at == ':') {
		int size = (int)strcspn(at, ":");
		if (access(pool_printf(&pool, "%.*s/%s", size, at, language->words[0]), X_OK) == 0)
			return true;
		at += size;
	}
	return false;
}

static _Noreturn void become_kernel(const struct language *language, const char *folder,
				    json_t *env, int theirs[PIPE_COUNT])
{
	sigset_t none;
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	signal(SIGPIPE, SIG_DFL);
	signal(SIGINT, SIG_DFL);
	setpgid(0, 0);
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	for (int fd = 0; fd < PIPE_COUNT; fd++)
		theirs[fd] = fcntl(theirs[fd], F_DUPFD_CLOEXEC, PIPE_COUNT);
	for (int fd = 0; fd < PIPE_COUNT; fd++)
		if (dup2(theirs[fd], fd) < 0)
			_exit(EXIT_CANNOT_RUN);
	const char *name;
	json_t *value;
	json_object_foreach (env, name, value)
		setenv(name, json_string_value(value), true);
	bool has_entered = chdir(folder) == 0 && setenv("PWD", folder, true) == 0;
	if (has_entered)
		execvp(language->words[0], (char *const *)language->words);
	dprintf(STDERR_FILENO, "hutch: %s: %s\n", has_entered ? language->words[0] : folder,
		error_reason(-errno));
	_exit(EXIT_CANNOT_RUN);
}

static void add_string(struct kernel *kernel, const char *string)
{
	text_add(&kernel->unsent, string, strlen(string) + 1);
}

int kernel_start(struct kernel *kernel, const struct language *language, const char *folder,
		 json_t *env)
{
	AUTO_CLOSE int source_fd = -1;
	int *const ours[PIPE_COUNT] = { &source_fd, &kernel->output_fds[KERNEL_STDOUT],
					&kernel->output_fds[KERNEL_STDERR], &kernel->input_fd,
					&kernel->output_fds[KERNEL_EVENTS] };
	int theirs[PIPE_COUNT], count = 0;
	for (int ends[2]; count < PIPE_COUNT && pipe2(ends, O_CLOEXEC) == 0; count++) {
		bool reads = count == STDIN_FILENO || count == INPUT_FD;
		theirs[count] = ends[!reads];
		*ours[count] = ends[reads];
		if (count != STDIN_FILENO)
			fcntl(*ours[count], F_SETFL, O_NONBLOCK);
	}
	pid_t pid = count == PIPE_COUNT ? fork() : -1;
	if (pid == 0)
		become_kernel(language, folder, env, theirs);
	int status = pid < 0 ? -errno : 0;
	while (count > 0)
		close(theirs[--count]);
	if (status < 0) {
		kernel_stop(kernel);
		return status;
	}
	setpgid(pid, pid);
	kernel->pid = pid;
	kernel->env = json_incref(env);

	/* If this fails, the kernel has died, which is reported as any other death is. */
	write_all(source_fd, language->source, strlen(language->source));
	for (const char *const *module = language->modules; *module; module++)
		add_string(kernel, *module);
	add_string(kernel, "");
	return 0;
}

int kernel_stop(struct kernel *kernel)
{
	int status = 0;
	if (kernel->pid > 0) {
		kill(-kernel->pid, SIGKILL);
		kill(kernel->pid, SIGKILL);
		waitpid(kernel->pid, &status, 0);
	}
	close_fd(&kernel->input_fd);
	text_free(&kernel->unsent);
	for (size_t i = 0; i < KERNEL_OUTPUT_COUNT; i++) {
		close_fd(&kernel->output_fds[i]);
		text_free(&kernel->unread[i]);
	}
	json_decref(kernel->env);
	*kernel = KERNEL_NONE;
	return status;
}

bool kernel_is_stale(const struct kernel *kernel, json_t *env)
{
	const char *name;
	json_t *value;
	json_object_foreach (env, name, value)
		if (!after_prefix(name, "E2B_") &&
		    !json_equal(value, json_object_get(kernel->env, name)))
			return true;
	return false;
}

static void add_variables(struct kernel *kernel, json_t *variables, const json_t *known)
{
	const char *name;
	json_t *value;
	json_object_foreach (variables, name, value)
		if (!json_equal(value, json_object_get(known, name))) {
			text_printf(&kernel->unsent, "%s=", name);
			add_string(kernel, json_string_value(value));
		}
	add_string(kernel, "");
}

void kernel_add_call(struct kernel *kernel, json_t *env, json_t *call_env, const char *code)
{
	add_variables(kernel, env, kernel->env);
	add_variables(kernel, call_env, NULL);
	add_string(kernel, code);
	json_decref(kernel->env);
	kernel->env = json_incref(env);
}
