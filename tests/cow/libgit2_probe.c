/*
 * Stands in for a bug in libgit2: it is preloaded into hutch-libgit2, and runs in place of
 * libgit2's calls. It notes in $PROBE/log what it can do before that program confines itself, and
 * after.
 */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#define REAL(name) ((__typeof__(name) *)dlsym(RTLD_NEXT, #name))

int git_libgit2_init(void);
int git_odb_new(void **odb);
const void *git_odb_object_data(void *object);

static int log_fd, folder_fd;
static pid_t parent;

/* stdio would make calls that the filter refuses. */
static void put(const char *text)
{
	if (text && write(log_fd, text, strlen(text)) < 0)
		return;
}

static void note(const char *action, int works)
{
	if (works)
		put(action);
}

/* ptrace and execve are aimed at nothing, so only their errors tell whether they are allowed. */
static void try_all(const char *when)
{
	char *const none[] = { NULL };
	put(getenv("TASK"));
	put(when);
	note(" read", openat(folder_fd, "secret", O_RDONLY) >= 0);
	note(" write", openat(folder_fd, "secret", O_WRONLY) >= 0);
	note(" create", openat(folder_fd, "new", O_RDONLY | O_CREAT, 0600) >= 0);
	note(" chmod", fchmodat(folder_fd, "secret", 0600, 0) == 0);
	note(" unlink", unlinkat(folder_fd, "new", 0) == 0);
	note(" socket", socket(AF_UNIX, SOCK_STREAM, 0) >= 0);
	note(" signal", kill(parent, 0) == 0);
	note(" ptrace", ptrace(PTRACE_CONT, 0, NULL, NULL) < 0 && errno == ESRCH);
	note(" exec", execve("", none, none) < 0 && errno == ENOENT);
	put("\n");
}

static void hide_landlock(void)
{
	struct sock_filter steps[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_landlock_create_ruleset, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENOSYS),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
	prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){ 4, steps });
}

static int is_mode(const char *mode)
{
	return strcmp(getenv("MODE") ?: "", mode) == 0;
}

int git_libgit2_init(void)
{
	parent = getppid();
	folder_fd = open(getenv("PROBE") ?: "", O_PATH);
	log_fd = openat(folder_fd, "log", O_WRONLY | O_CREAT | O_APPEND, 0600);
	try_all(" before");
	if (is_mode("no-landlock"))
		hide_landlock();
	return REAL(git_libgit2_init)();
}

/* Each task calls this before it looks at its input. */
int git_odb_new(void **odb)
{
	try_all(" after");
	if (is_mode("dies"))
		_exit(1);
	return REAL(git_odb_new)(odb);
}

const void *git_odb_object_data(void *object)
{
	char *data = (char *)REAL(git_odb_object_data)(object);
	if (is_mode("lies") && strncmp(data, "sly", 3) == 0)
		memcpy(data, "fib", 3);
	return data;
}
