#include "tiers/guest/engine/children.h"

#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"

#define CAUSE_TIMEOUT_MS 1000
#define LOG_READS_MAX 64

int children_open(struct children *children, struct error *err)
{
	return pipe2(children->log_ends, O_CLOEXEC) < 0 ||
			       fcntl(children->log_ends[0], F_SETFL, O_NONBLOCK) < 0
		       ? fail(err, -errno, "make a pipe for the engine")
		       : 0;
}

static int become(const struct children *children, const struct child *child, pid_t parent,
		  struct error *err)
{
	static const char *const ENVIRONMENT[] = { "PATH=/usr/sbin:/usr/bin:/sbin:/bin", NULL };
	sigset_t none;
	sigemptyset(&none);
	if (dup2(children->log_ends[1], STDERR_FILENO) < 0 ||
	    dup2(child->output_fd ?: STDERR_FILENO, STDOUT_FILENO) < 0 ||
	    dup2(child->input_fd, STDIN_FILENO) < 0 || sigprocmask(SIG_SETMASK, &none, NULL) < 0 ||
	    prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0) < 0 || getppid() != parent)
		return fail(err, -errno, "start %s", child->name);
	for (size_t i = 0; i < child->fd_count; i++)
		fcntl(child->fds[i], F_SETFD, 0);
	if (child->confine && child->confine(child->argument, err) < 0)
		return err->code;
	execve(child->words.items[0], (char *const *)child->words.items,
	       (char *const *)ENVIRONMENT);
	return fail(err, -errno, "run %s", child->words.items[0]);
}

int children_start(struct children *children, const struct child *child, struct error *err)
{
	pid_t parent = getpid(), pid = fork();
	if (pid == 0) {
		become(children, child, parent, err);
		dprintf(STDERR_FILENO, "%s\n", err->text);
		_exit(1);
	}
	if (pid < 0)
		return fail(err, -errno, "start %s", child->name);
	children->items[children->count].pid = pid;
	children->items[children->count++].name = child->name;
	return 0;
}

void children_read_log(struct children *children)
{
	char bytes[CHILDREN_LOG_BYTES], *log = children->log;
	ssize_t got;
	for (int i = 0;
	     i < LOG_READS_MAX && (got = read(children->log_ends[0], bytes, sizeof(bytes))) > 0;
	     i++) {
		size_t had = strlen(log), kept = min_u64(had, CHILDREN_LOG_BYTES - (size_t)got);
		memmove(log, log + had - kept, kept);
		for (ssize_t at = 0; at < got; at++)
			log[kept++] = (char)(bytes[at] < ' ' || bytes[at] > '~' ? ' ' : bytes[at]);
		log[kept] = '\0';
	}
}

int children_ask(struct children *children, const struct child *child,
		 char answer[CHILDREN_LOG_BYTES], struct error *err)
{
	if (children_start(children, child, err) < 0)
		return err->code;
	if (waitpid(children->items[--children->count].pid, NULL, 0) < 0)
		return fail(err, -errno, "wait for %s", child->name);
	ssize_t size = read(children->log_ends[0], answer, CHILDREN_LOG_BYTES - 1);
	answer[size > 0 ? size : 0] = '\0';
	children_read_log(children);
	children->log[0] = '\0';
	return 0;
}

int children_explain(struct children *children, struct error *err)
{
	children_read_log(children);
	size_t size = strlen(children->log);
	while (size > 0 && children->log[size - 1] == ' ')
		size--;
	return size > 0 ? error_advise(err, "It last said: %.*s", (int)size, children->log)
			: err->code;
}

static const char *name_of(const struct children *children, pid_t pid)
{
	for (size_t i = 0; i < children->count; i++)
		if (children->items[i].pid == pid)
			return children->items[i].name;
	return NULL;
}

static const char *crash_of(struct children *children)
{
	children_read_log(children);
	return strstr(children->log, "Kernel panic");
}

/* A file server ends in good order once QEMU has gone, and then that is the news. */
int children_check(struct children *children, unsigned timeout_ms, struct error *err)
{
	bool has_found = false;
	for (uint64_t end_ms = clock_now_ms() + timeout_ms;;) {
		int status;
		pid_t pid = waitpid(-1, &status, WNOHANG);
		const char *name = name_of(children, pid);
		if (name && status == 0 && same(name, "QEMU"))
			return refuse(err,
				      "the VM was shut down from inside, or its kernel crashed%s%s",
				      crash_of(children) ? ": " : "", crash_of(children) ?: "");
		if (name && (status != 0 || !has_found)) {
			refuse(err,
			       WIFEXITED(status) ? "%s ended with status %d"
						 : "%s was killed by signal %d",
			       name, WIFEXITED(status) ? WEXITSTATUS(status) : WTERMSIG(status));
			end_ms = status != 0 ? 0 : clock_now_ms() + CAUSE_TIMEOUT_MS;
			has_found = true;
		}
		if ((pid <= 0 && clock_now_ms() >= end_ms) || end_ms == 0)
			return has_found ? children_explain(children, err) : 0;
		if (pid <= 0)
			clock_sleep_ms(1);
	}
}

void child_add_words(struct pool *pool, struct child *child, const char *format, ...)
{
	va_list args;
	va_start(args, format);
	char *rest = (char *)pool_vprintf(pool, format, args);
	va_end(args);
	for (const char *word; (word = strsep(&rest, " "));)
		strings_add(pool, &child->words, word);
}

int child_pass(struct child *child, int fd)
{
	return child->fds[child->fd_count++] = fd;
}

int child_enter_namespace(uid_t uid, gid_t gid, struct error *err)
{
	uid_t outer_uid = geteuid();
	gid_t outer_gid = getegid();

	/* Otherwise its files in /proc are the host's root's. */
	int status = prctl(PR_SET_DUMPABLE, 1, 0, 0, 0) < 0 || unshare(CLONE_NEWUSER) < 0
			     ? -errno
			     : write_setting(AT_FDCWD, "/proc/self/setgroups", "deny");
	if (status == 0)
		status = write_setting(AT_FDCWD, "/proc/self/uid_map", "%u %u 1", uid, outer_uid);
	if (status == 0)
		status = write_setting(AT_FDCWD, "/proc/self/gid_map", "%u %u 1", gid, outer_gid);
	return status < 0 ? fail_namespace(err, status, "create a user namespace for the engine")
			  : 0;
}
