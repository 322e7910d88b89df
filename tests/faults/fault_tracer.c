/*
 * fault_tracer LOG COMMAND CALL ERRNO PROGRAM...
 *
 * Runs PROGRAM, and lists its descendants in LOG. If CALL is "all", it lists their system calls
 * too. A call is named PROCESS:NAME:NTH, where process "0.2" is the second child of the first, so a
 * name holds from run to run however the processes interleave. Any other CALL fails with ERRNO, or
 * if that is 0, its process is killed there. A process that executes the file COMMAND is let go,
 * and so are all when PROGRAM ends.
 */
#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/seccomp.h>
#include <seccomp.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

#define PROCESSES_MAX 1024
#define NUMBERS 1024
#define NAME_BYTES 64
#define TRACER_FAILED 99
#define OPTIONS                                                                                    \
	(PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK | PTRACE_O_TRACECLONE |  \
	 PTRACE_O_TRACEEXEC)

struct process {
	pid_t pid;
	char name[NAME_BYTES]; /* empty until its parent has told of it */
	bool has_stopped, is_failing;
	unsigned children, counts[NUMBERS];
};

struct tracer {
	FILE *log;
	const char *command, *call;
	int error;
	bool has_struck;
	struct process processes[PROCESSES_MAX];
};

_Noreturn static void stop(const char *what)
{
	perror(what);
	exit(TRACER_FAILED);
}

static struct process *find(struct tracer *tracer, pid_t pid)
{
	for (struct process *one = tracer->processes; one < tracer->processes + PROCESSES_MAX;
	     one++)
		if (one->pid == pid || one->pid == 0) {
			one->pid = pid;
			return one;
		}
	stop("too many processes");
}

/* A stop at each call is slow, so only a process whose calls matter makes them. */
static void resume(const struct tracer *tracer, const struct process *process, int signal)
{
	size_t size = strlen(process->name);
	bool is_awaited = !tracer->has_struck && strncmp(tracer->call, process->name, size) == 0 &&
			  tracer->call[size] == ':';
	bool steps = is_awaited || process->is_failing || strcmp(tracer->call, "all") == 0;
	ptrace(steps ? PTRACE_SYSCALL : PTRACE_CONT, process->pid, 0, signal);
}

/* On the way in, it makes the kernel skip the call. On the way out, it sets the result. */
static void fail_call(pid_t pid, bool is_entry, int error)
{
	struct user_regs_struct registers;
	struct iovec all = { &registers, sizeof(registers) };
	ptrace(PTRACE_GETREGSET, pid, NT_PRSTATUS, &all);
#if defined(__x86_64__)
	*(is_entry ? &registers.orig_rax : &registers.rax) = is_entry ? -1 : -error;
#else
	if (is_entry)
		ptrace(PTRACE_SETREGSET, pid, NT_ARM_SYSTEM_CALL,
		       &(struct iovec){ &(int){ -1 }, sizeof(int) });
	else
		registers.regs[0] = -error;
#endif
	ptrace(PTRACE_SETREGSET, pid, NT_PRSTATUS, &all);
}

/* The first of a call's two leading arguments that looks like a path, to help a reader. */
static void log_path(FILE *log, pid_t pid, const uint64_t *arguments)
{
	for (int i = 0; i < 2; i++) {
		char text[256] = "";
		/* NOLINTNEXTLINE(performance-no-int-to-ptr) */
		struct iovec far = { (void *)arguments[i], sizeof(text) - 1 };
		process_vm_readv(pid, &(struct iovec){ text, sizeof(text) - 1 }, 1, &far, 1, 0);
		size_t size = 0;
		while (text[size] > ' ' && text[size] <= '~')
			size++;
		if (size > 1 && text[size] == '\0') {
			fprintf(log, " %s", text);
			return;
		}
	}
}

/* Two only read a number that is always there. The third fails only if no one waits for it. */
static bool cannot_fail(const struct __ptrace_syscall_info *info)
{
	return (info->entry.nr == SYS_prlimit64 && info->entry.args[2] == 0) ||
	       (info->entry.nr == SYS_fcntl && info->entry.args[1] == F_GETFD) ||
	       (info->entry.nr == SYS_ioctl &&
		(unsigned)info->entry.args[1] == SECCOMP_IOCTL_NOTIF_SEND);
}

static void on_call(struct tracer *tracer, struct process *process)
{
	struct __ptrace_syscall_info info = { 0 };
	ptrace(PTRACE_GET_SYSCALL_INFO, process->pid, sizeof(info), &info);
	if (info.op == PTRACE_SYSCALL_INFO_EXIT && process->is_failing)
		fail_call(process->pid, false, tracer->error);
	process->is_failing = false;
	if (info.op != PTRACE_SYSCALL_INFO_ENTRY || info.entry.nr >= NUMBERS || cannot_fail(&info))
		return;

	char call[3 * NAME_BYTES];
	char *name = seccomp_syscall_resolve_num_arch(SCMP_ARCH_NATIVE, (int)info.entry.nr);
	snprintf(call, sizeof(call), "%s:%s:%u", process->name, name ?: "unknown",
		 ++process->counts[info.entry.nr]);
	free(name);
	bool is_chosen = strcmp(call, tracer->call) == 0;
	fprintf(tracer->log, "%s %d %s", is_chosen ? "fault" : "call", process->pid, call);
	log_path(tracer->log, process->pid, info.entry.args);
	fputc('\n', tracer->log);

	tracer->has_struck |= is_chosen;
	process->is_failing = is_chosen && tracer->error != 0;
	if (process->is_failing)
		fail_call(process->pid, true, tracer->error);
	else if (is_chosen)
		kill(process->pid, SIGKILL);
}

static void on_birth(struct tracer *tracer, struct process *parent)
{
	unsigned long pid;
	if (ptrace(PTRACE_GETEVENTMSG, parent->pid, 0, &pid) < 0)
		return;
	struct process *child = find(tracer, (pid_t)pid);
	char name[NAME_BYTES];
	snprintf(name, sizeof(name), "%.50s.%u", parent->name, ++parent->children);
	memcpy(child->name, name, sizeof(name));
	fprintf(tracer->log, "process %d %s\n", child->pid, name);
	if (child->has_stopped)
		resume(tracer, child, 0);
}

static bool runs_command(const struct tracer *tracer, pid_t pid)
{
	char link[NAME_BYTES], path[PATH_MAX] = "";
	snprintf(link, sizeof(link), "/proc/%d/exe", pid);
	return readlink(link, path, sizeof(path) - 1) > 0 && strcmp(path, tracer->command) == 0;
}

static void on_stop(struct tracer *tracer, struct process *process, int status)
{
	int event = status >> 16, signal = 0;
	process->has_stopped = true;
	if (process->name[0] == '\0')
		return;
	if (event == PTRACE_EVENT_STOP && WSTOPSIG(status) != SIGTRAP) {
		ptrace(PTRACE_LISTEN, process->pid, 0, 0);
		return;
	}

	if (event == PTRACE_EVENT_EXEC && runs_command(tracer, process->pid)) {
		fprintf(tracer->log, "command %d %s\n", process->pid, process->name);
		ptrace(PTRACE_DETACH, process->pid, 0, 0);
		return;
	}
	if (WSTOPSIG(status) == (SIGTRAP | 0x80))
		on_call(tracer, process);
	else if (event >= PTRACE_EVENT_FORK && event <= PTRACE_EVENT_CLONE)
		on_birth(tracer, process);
	else if (event == 0)
		signal = WSTOPSIG(status);
	resume(tracer, process, signal);
}

/* The child waits for the pipe to close, by when it is traced. */
static pid_t start(char **argv)
{
	int gate[2];
	pid_t pid = pipe2(gate, O_CLOEXEC) < 0 ? -1 : fork();
	if (pid == 0) {
		close(gate[1]);
		if (read(gate[0], &(char){ 0 }, 1) == 0)
			execvp(argv[0], argv);
		stop(argv[0]);
	}
	if (pid < 0 || ptrace(PTRACE_SEIZE, pid, 0, OPTIONS) < 0)
		stop("trace");
	close(gate[1]);
	return pid;
}

int main(int argc, char **argv)
{
	static struct tracer tracer;
	if (argc < 6 || !(tracer.log = fopen(argv[1], "we")))
		stop("fault_tracer LOG COMMAND CALL ERRNO PROGRAM...");
	tracer.command = argv[2];
	tracer.call = argv[3];
	tracer.error = (int)strtol(argv[4], NULL, 10);

	pid_t first = start(argv + 5);
	find(&tracer, first)->name[0] = '0';
	fprintf(tracer.log, "process %d 0\n", first);

	int status;
	for (pid_t pid; (pid = waitpid(-1, &status, __WALL)) > 0;) {
		if (WIFSTOPPED(status))
			on_stop(&tracer, find(&tracer, pid), status);
		else if (pid == first)
			return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
	}
	stop("wait");
}
