#include "rootfs/sudo/tracer.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/capabilities.h"
#include "base/fd.h"
#include "init/bpf.h"
#include "rootfs/sudo/calls.h"

#if defined(__x86_64__)

#define TRACER_NAME "hutch-owners"
#define SYSCALL_STOP_SIGNAL (SIGTRAP | 0x80)
#define EVENT_SHIFT 16

/* Without the tracer, the stopped calls would fail, so its tracees end with it. */
#define OPTIONS                                                                                    \
	(PTRACE_O_TRACESECCOMP | PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACEFORK |                      \
	 PTRACE_O_TRACEVFORK | PTRACE_O_TRACECLONE | PTRACE_O_TRACEEXEC | PTRACE_O_EXITKILL)

/* To reach the memory of a process that shuts debuggers out, and files of any mode or owner. */
#define TRACER_CAPABILITIES                                                                        \
	(CAPABILITY(CAP_SYS_PTRACE) | CAPABILITY(CAP_DAC_OVERRIDE) | CAPABILITY(CAP_FOWNER) |      \
	 CAPABILITY(CAP_CHOWN))

struct tracer {
	struct tracer_tasks tasks;
	struct fake_ids_table table;
};

static const struct rule *rule_at(struct tracer_tasks tasks, size_t index)
{
	const struct rules none = { 0 }, all[] = { tasks.emulates_users ? FILE_RULES : none,
						   tasks.emulates_users ? ID_RULES : none,
						   tasks.copies_up ? COPY_UP_RULES : none };
	for (size_t i = 0; i < COUNT_OF(all); index -= all[i++].count)
		if (index < all[i].count)
			return &all[i].items[index];
	return NULL;
}

static bool read_call(struct tracer *tracer, pid_t pid, struct user_regs_struct *registers,
		      struct call *call)
{
	if (ptrace(PTRACE_GETREGS, pid, NULL, registers) < 0)
		return false;
	*call = (struct call){ .table = &tracer->table,
			       .pid = pid,
			       .arguments = { registers->rdi, registers->rsi, registers->rdx,
					      registers->r10, registers->r8, registers->r9 },
			       .result = (int64_t)registers->rax };
	return true;
}

/* Gives the call the next rule that fits it, from the index `*at`. */
static bool next_rule(struct tracer_tasks tasks, size_t *at, int number, struct call *call)
{
	while ((call->rule = rule_at(tasks, (*at)++))) {
		const struct condition *only = &call->rule->only;
		if (call->rule->number == number &&
		    (!only->mask || call->arguments[only->argument] & only->mask))
			return true;
	}
	return false;
}

static bool find_emulation(const struct tracer *tracer, int number, struct call *call)
{
	struct tracer_tasks tasks = { .emulates_users = tracer->tasks.emulates_users };
	return next_rule(tasks, &(size_t){ 0 }, number, call);
}

/* Returns the request that resumes the caller. */
static int handle_entry(struct tracer *tracer, pid_t pid)
{
	struct user_regs_struct registers;
	struct call call;
	if (!read_call(tracer, pid, &registers, &call))
		return PTRACE_CONT;
	int number = (int)registers.orig_rax;
	struct tracer_tasks copying = { .copies_up = tracer->tasks.copies_up };
	for (size_t at = 0; next_rule(copying, &at, number, &call);)
		call.rule->at_entry(&call);
	if (!find_emulation(tracer, number, &call))
		return PTRACE_CONT;
	enum call_action action = call.rule->at_entry(&call);
	if (action == CALL_ANSWER) {
		registers.orig_rax = UINT64_MAX;
		registers.rax = (uint64_t)call.result;
		ptrace(PTRACE_SETREGS, pid, NULL, &registers);
	}
	return action == CALL_STOP_AT_EXIT ? PTRACE_SYSCALL : PTRACE_CONT;
}

/* The registers still hold the arguments, so nothing has to be remembered from the first stop. */
static void handle_exit(struct tracer *tracer, pid_t pid)
{
	struct user_regs_struct registers;
	struct call call;
	if (read_call(tracer, pid, &registers, &call) && call.result >= 0 &&
	    find_emulation(tracer, (int)registers.orig_rax, &call) && call.rule->at_exit)
		call.rule->at_exit(&call);
}

/* An exec ends PR_SET_KEEPCAPS, and copies the effective ids to the saved and file system ids. */
static void handle_exec(struct fake_ids_table *table, pid_t pid)
{
	struct fake_ids ids = *fake_ids_get(table, pid);
	ids.keeps_capabilities = false;
	for (size_t kind = 0; kind < COUNT_OF(ids.of); kind++)
		ids.of[kind].saved = ids.of[kind].fs = ids.of[kind].effective;
	fake_ids_set(table, pid, &ids);
}

static void handle_stop(struct tracer *tracer, pid_t pid, int status)
{
	int event = status >> EVENT_SHIFT, request = PTRACE_CONT;
	long signal_to_pass = 0;
	if (event == PTRACE_EVENT_SECCOMP)
		request = handle_entry(tracer, pid);
	else if (event == PTRACE_EVENT_EXEC && tracer->tasks.emulates_users)
		handle_exec(&tracer->table, pid);
	else if (event == PTRACE_EVENT_STOP && WSTOPSIG(status) != SIGTRAP)
		request = PTRACE_LISTEN; /* job control: it stays stopped until SIGCONT */
	else if (WSTOPSIG(status) == SYSCALL_STOP_SIGNAL)
		handle_exit(tracer, pid);
	else if (event == 0)
		signal_to_pass = WSTOPSIG(status);
	syscall(SYS_ptrace, request, pid, NULL, signal_to_pass);
}

/* Neither Ctrl-C nor `pkill -f` with a word of the command should reach it. */
static int detach(char **argv, int report_fd)
{
	sigset_t all;
	sigfillset(&all);
	for (char **word = argv; *word; word++)
		memset(*word, 0, strlen(*word));
	if (sigprocmask(SIG_SETMASK, &all, NULL) < 0 || setsid() < 0 || chdir("/") < 0 ||
	    prctl(PR_SET_NAME, TRACER_NAME, 0, 0, 0) < 0)
		return -errno;
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		if (fd != report_fd)
			close(fd);
	return close_others(&report_fd, 1) ?: capabilities_keep(TRACER_CAPABILITIES, 0);
}

_Noreturn static void trace(struct tracer *tracer, pid_t first, char **argv, int report_fd)
{
	tracer->table.items = calloc(FAKE_IDS_TABLE_MAX, sizeof(struct fake_ids));
	int status = tracer->table.items ? detach(argv, report_fd) : -ENOMEM;
	if (status == 0 && syscall(SYS_ptrace, PTRACE_SEIZE, first, NULL, OPTIONS) < 0)
		status = -errno;
	if (status == 0 && tracer->tasks.emulates_users)
		status = fake_ids_set(&tracer->table, first, &(struct fake_ids){ 0 });
	write_all(report_fd, &status, sizeof(status));
	close(report_fd);
	for (pid_t pid; (pid = waitpid(-1, &status, __WALL)) > 0 || errno == EINTR;)
		if (pid > 0 && WIFSTOPPED(status))
			handle_stop(tracer, pid, status);
	_exit(EXIT_SUCCESS);
}

static int start_tracer(struct tracer *tracer, char **argv)
{
	int ends[2], status = -ECHILD;
	if (pipe2(ends, O_CLOEXEC) < 0)
		return -errno;
	AUTO_CLOSE int reader = ends[0], writer = ends[1];
	pid_t first = getpid(), child = fork();
	if (child < 0)
		return -errno;
	if (child == 0) {
		if (fork() == 0)
			trace(tracer, first, argv, writer);
		_exit(EXIT_SUCCESS);
	}
	close_fd(&writer);
	waitpid(child, NULL, 0);
	return read(reader, &status, sizeof(status)) < 0 ? -errno : status;
}

/* The sandbox's own filter has refused every other architecture already. */
static int stop_calls(struct tracer_tasks tasks)
{
	struct bpf program = { 0 };
	unsigned allow = bpf_return(&program, SECCOMP_RET_ALLOW),
		 stop = bpf_return(&program, SECCOMP_RET_TRACE), next = allow;
	const struct rule *rule;
	for (size_t i = 0; (rule = rule_at(tasks, i)); i++) {
		const struct condition *only = &rule->only;
		unsigned check = stop;
		if (only->mask)
			check = bpf_if_any_bit(&program, only->argument, only->mask, stop, allow);
		else if (only->value)
			check = bpf_if_one_of(&program, only->argument, &only->value, 1, stop,
					      allow);
		next = bpf_jump(&program, BPF_JEQ, rule->number, check, next);
	}
	bpf_load(&program, offsetof(struct seccomp_data, nr));
	return bpf_install(bpf_finish(&program), 0);
}

int tracer_start(struct tracer_tasks tasks, struct owner untraced, char **argv, struct error *err)
{
	struct rlimit limit;
	if (tasks.emulates_users &&
	    (getrlimit(FAKE_IDS_RLIMIT, &limit) < 0 || limit.rlim_max != RLIM_INFINITY))
		return refuse(err, "emulating users needs `ulimit -Hx` to be unlimited");
	int status = start_tracer(&(struct tracer){ tasks, { .untraced = untraced } }, argv)
			     ?: stop_calls(tasks);
	if (status == 0)
		return 0;
	if (!tasks.emulates_users)
		return fail(err, status, "start the tracer that copies the host's files in /usr");
	fail(err, status, "start the tracer that emulates users");
	return error_advise(
		err,
		"It can't work under a debugger, or where the host forbids ptrace. With a range in the host's /etc/subuid and /etc/subgid, it is not needed");
}

#else

int tracer_start(struct tracer_tasks tasks, struct owner untraced, char **argv, struct error *err)
{
	(void)tasks;
	(void)untraced;
	(void)argv;
	return refuse(
		err,
		"users can be emulated only on x86-64. On the host, install newuidmap, and give your account a range in /etc/subuid and /etc/subgid");
}

#endif
