/* A call's arguments are hostile, and may change while we look. Each is read once. */
#include "tiers/landlock/notify.h"

#include <linux/limits.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/uio.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/path.h"
#include "init/notify.h"
#include "tiers/landlock/filter.h"

#define PROC_PATH_MAX 48

struct request {
	const struct layout *layout;
	int listener_fd;
	struct seccomp_notif call;
	const struct asked_call *kind;
};

/* The file that a call names. Most calls take no O_PATH descriptor, but they do take its link. */
struct target {
	int fd;
	char link[PROC_PATH_MAX];
	struct stat st;
};

/* Returns how much there was. A read stops short at memory that isn't mapped. */
static size_t read_memory(const struct request *request, uint64_t address, void *out, size_t size)
{
	void *start = (void *)(uintptr_t)address; /* NOLINT(performance-no-int-to-ptr) */
	ssize_t got = process_vm_readv((pid_t)request->call.pid, &(struct iovec){ out, size }, 1,
				       &(struct iovec){ start, size }, 1, 0);
	return got < 0 ? 0 : (size_t)got;
}

static int read_string(const struct request *request, uint64_t address, char *out, size_t size)
{
	errno = 0;
	size_t got = read_memory(request, address, out, size);
	if (got == 0 && errno == EPERM)
		return -EPERM;
	if (memchr(out, '\0', got))
		return 0;
	return got == size ? -ENAMETOOLONG : -EFAULT;
}

static int open_callers(const struct request *request, int fd)
{
	char path[PROC_PATH_MAX];
	snprintf(path, sizeof(path), fd == AT_FDCWD ? "/proc/%u/cwd" : "/proc/%u/fd/%d",
		 request->call.pid, fd);
	int opened = open_trusted(AT_FDCWD, path, O_PATH);
	return opened == -ENOENT ? -EBADF : opened;
}

/* These would lead to our own descriptors. */
static int open_absolute(const struct request *request, const char *path, int flags)
{
	const char *own =
		after_prefix(path, "/proc/self/") ?: after_prefix(path, "/proc/thread-self/");
	if (after_prefix(path, "/dev/fd/"))
		own = path + strlen("/dev/");
	if (!own)
		return open_trusted(AT_FDCWD, path, flags);
	AUTO_CLOSE int process_fd = identity_open_process((pid_t)request->call.pid);
	return process_fd < 0 ? process_fd : open_trusted(process_fd, own, flags);
}

static int open_named(const struct request *request)
{
	const struct asked_call *kind = request->kind;
	const __u64 *arguments = request->call.data.args;
	bool is_at = kind->naming == BY_FD_AND_PATH;
	bool is_times = kind->change == CHANGE_MICROSECONDS || kind->change == CHANGE_NANOSECONDS;
	int start = is_at || kind->naming == BY_FD ? (int)arguments[0] : AT_FDCWD;
	if (kind->naming == BY_FD || (is_at && is_times && !arguments[1]))
		return start < 0 ? -EBADF : open_callers(request, start);

	unsigned at_flags = kind->flags_at ? (unsigned)arguments[kind->flags_at] : 0;
	if (at_flags & ~(unsigned)(AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH))
		return -EINVAL;
	char path[PATH_MAX];
	int status = read_string(request, arguments[is_at], path, sizeof(path));
	if (status < 0)
		return status;
	int flags = kind->naming == BY_LINK || (at_flags & AT_SYMLINK_NOFOLLOW)
			    ? O_PATH | O_NOFOLLOW
			    : O_PATH;
	if (path[0] == '/')
		return open_absolute(request, path, flags);
	AUTO_CLOSE int start_fd = open_callers(request, start);
	return start_fd < 0 || (!path[0] && (at_flags & AT_EMPTY_PATH))
		       ? take_fd(&start_fd)
		       : open_trusted(start_fd, path, flags);
}

/* The command can move nothing into or out of the shares, so the answer stays true. */
static bool may_change(const struct layout *layout, const struct target *target)
{
	char path[PATH_MAX + 1] = { 0 };
	if (readlink(target->link, path, PATH_MAX) < 0 || path[0] != '/')
		return false;
	if (S_ISREG(target->st.st_mode) && target->st.st_nlink == 0 &&
	    ends_with(path, " (deleted)"))
		return true;
	for (size_t i = 0; i < layout->count; i++)
		if (step_is_writable_share(&layout->steps[i]) &&
		    path_within(path, layout->steps[i].path))
			return true;
	return false;
}

static int change_mode(const struct target *target, mode_t mode)
{
	if ((mode & S_ISUID) || ((mode & S_ISGID) && !S_ISDIR(target->st.st_mode)))
		return -EPERM;
	return chmod(target->link, mode) < 0 ? -errno : 0;
}

static int change_times(const struct request *request, const struct target *target,
			uint64_t address)
{
	enum change change = request->kind->change;
	int64_t given[4] = { 0 };
	size_t size = change == CHANGE_SECONDS ? sizeof(given) / 2 : sizeof(given);
	if (address && read_memory(request, address, given, size) < size)
		return -EFAULT;

	struct timespec times[2];
	for (size_t i = 0; i < COUNT_OF(times); i++) {
		times[i] = change == CHANGE_SECONDS
				   ? (struct timespec){ given[i], 0 }
				   : (struct timespec){ given[2 * i], given[2 * i + 1] };
		if (change == CHANGE_MICROSECONDS && (uint64_t)times[i].tv_nsec >= 1000000)
			return -EINVAL;
		times[i].tv_nsec *= change == CHANGE_MICROSECONDS ? 1000 : 1;
	}
	return utimensat(target->fd, "", address ? times : NULL, AT_EMPTY_PATH) < 0 ? -errno : 0;
}

/* `values` are the name, and to set it, the content, its size and the flags. */
static int change_attribute(const struct request *request, const struct target *target,
			    const __u64 *values)
{
	char name[XATTR_NAME_MAX + 1], content[XATTR_SIZE_MAX];
	int status = read_string(request, values[0], name, sizeof(name));
	if (status < 0)
		return status == -ENAMETOOLONG ? -ERANGE : status;
	if (request->kind->change == CHANGE_REMOVE_ATTRIBUTE)
		return removexattr(target->link, name) < 0 ? -errno : 0;
	if (values[2] > sizeof(content))
		return -E2BIG;
	if (read_memory(request, values[1], content, values[2]) < values[2])
		return -EFAULT;
	return setxattr(target->link, name, content, values[2], (int)values[3]) < 0 ? -errno : 0;
}

static int change_file(const struct request *request)
{
	AUTO_CLOSE int fd = open_named(request);
	if (fd < 0)
		return fd;
	struct target target = { fd };
	snprintf(target.link, sizeof(target.link), "/proc/self/fd/%d", fd);
	if (fstat(fd, &target.st) < 0 || !may_change(request->layout, &target) ||
	    !notify_is_pending(request->listener_fd, &request->call))
		return -EPERM;

	const __u64 *values =
		&request->call.data.args[1 + (request->kind->naming == BY_FD_AND_PATH)];
	switch (request->kind->change) {
	case CHANGE_MODE:
		return change_mode(&target, (mode_t)values[0] & ALLPERMS);
	case CHANGE_OWNER:
		return fchownat(fd, "", (uid_t)values[0], (gid_t)values[1], AT_EMPTY_PATH) < 0
			       ? -errno
			       : 0;
	case CHANGE_SET_ATTRIBUTE:
	case CHANGE_REMOVE_ATTRIBUTE:
		return change_attribute(request, &target, values);
	default:
		return change_times(request, &target, values[0]);
	}
}

/* Those that we may signal are the command's, but for init's two threads. */
static int check_process(const struct request *request)
{
	const __u64 *arguments = request->call.data.args;
	bool has_kind = request->kind->naming == BY_KIND_AND_PID;
	pid_t pid = (pid_t)arguments[has_kind];
	if ((has_kind && (unsigned)arguments[0] != request->kind->one_process) || pid < 0 ||
	    pid == getpid() || pid == gettid())
		return -EPERM;
	return pid > 0 && kill(pid, 0) < 0 ? -errno : 0;
}

static void answer(struct request *request)
{
	request->kind = landlock_filter_find(request->call.data.nr);
	bool is_process = request->kind && request->kind->change == CHANGE_PROCESS;
	int status = -ENOSYS;
	if (request->kind)
		status = is_process ? check_process(request) : change_file(request);

	/* A process's number lies in a register, where it can't be changed meanwhile. */
	if (is_process && status == 0)
		notify_let_pass(request->listener_fd, &request->call);
	else
		ioctl(request->listener_fd, SECCOMP_IOCTL_NOTIF_SEND,
		      &(struct seccomp_notif_resp){ .id = request->call.id, .error = status });
}

static void *serve(void *context)
{
	struct handler *handler = context;
	while (sem_wait(&handler->is_engaged) < 0)
		continue;
	notify_hasten(handler->listener_fd);
	for (struct request request = { handler->layout, handler->listener_fd };;)
		if (notify_receive(request.listener_fd, &request.call))
			answer(&request);
	return NULL;
}

int notify_handler_start(struct handler *handler, const struct layout *layout, struct error *err)
{
	*handler = (struct handler){ layout, -1 };
	sem_init(&handler->is_engaged, 0, 0);
	pthread_t thread;
	int code = pthread_create(&thread, NULL, serve, handler);
	return code ? fail(err, -code, "start the thread that answers system calls") : 0;
}

int notify_handler_engage(struct handler *handler, int abi, struct error *err)
{
	handler->listener_fd = landlock_filter_load(abi);
	if (handler->listener_fd == -EBUSY)
		return refuse_as(err, ERROR_UNSUPPORTED,
				 "this container keeps hutch from seeing system calls, which "
				 "--isolation landlock needs");
	if (handler->listener_fd < 0)
		return fail(err, handler->listener_fd, "load the seccomp filter");
	sem_post(&handler->is_engaged);
	return 0;
}
