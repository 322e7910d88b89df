#include "base/fd.h"

#include <errno.h>
#include <limits.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#define READ_CHUNK 2048
#define SETTING_MAX 256

void close_fd(int *fd)
{
	int saved = errno;
	if (*fd >= 0)
		close(*fd);
	*fd = -1;
	errno = saved;
}

int open_trusted(int dir_fd, const char *path, int flags)
{
	int fd = openat(dir_fd, path, flags | O_CLOEXEC | O_NOCTTY);
	return fd < 0 ? -errno : fd;
}

static int open_how(int dir_fd, const char *path, int flags, mode_t mode, uint64_t resolve)
{
	struct open_how how = {
		.flags = (unsigned)(flags | O_CLOEXEC | (flags & O_PATH ? 0 : O_NOCTTY)),
		.mode = mode,
		.resolve = resolve | RESOLVE_NO_SYMLINKS,
	};

	/* A command may have set the time of a file that we read. Only its owner can spare that. */
	if ((flags & (O_ACCMODE | O_PATH)) == O_RDONLY)
		how.flags |= O_NOATIME;
	int fd = (int)syscall(SYS_openat2, dir_fd, path, &how, sizeof(how));
	if (fd < 0 && errno == EPERM && (how.flags & O_NOATIME)) {
		how.flags &= ~(unsigned)O_NOATIME;
		fd = (int)syscall(SYS_openat2, dir_fd, path, &how, sizeof(how));
	}
	return fd < 0 ? -errno : fd;
}

int open_exact(int dir_fd, const char *path, int flags)
{
	return open_how(dir_fd, path, flags, 0, 0);
}

int create_exact(int dir_fd, const char *path, int flags, mode_t mode)
{
	return open_how(dir_fd, path, flags | O_CREAT, mode, 0);
}

int open_beneath(int root_fd, const char *path, int flags)
{
	return open_how(root_fd, path, flags, 0, RESOLVE_IN_ROOT);
}

int stat_exact(int dir_fd, const char *path, struct stat *st)
{
	AUTO_CLOSE int fd = open_exact(dir_fd, path, O_PATH | O_NOFOLLOW);
	if (fd < 0)
		return fd;
	return fstat(fd, st) < 0 ? -errno : 0;
}

int open_regular(int dir_fd, const char *path, int flags)
{
	AUTO_CLOSE int fd = open_exact(dir_fd, path, flags | O_NONBLOCK);
	if (fd < 0)
		return fd;

	struct stat st;
	if (fstat(fd, &st) < 0)
		return -errno;
	return S_ISREG(st.st_mode) ? take_fd(&fd) : -EINVAL;
}

int read_all(int fd, size_t limit, struct text *text)
{
	size_t start = text->size;
	while (text_reserve(text, READ_CHUNK)) {
		ssize_t size = read(fd, text->data + text->size, text->capacity - text->size - 1);
		if (size < 0 && errno == EINTR)
			continue;
		if (size <= 0)
			return size < 0 ? -errno : 0;
		text->size += (size_t)size;
		text->data[text->size] = '\0';
		if (text->size - start > limit)
			return -EFBIG;
	}
	return -ENOMEM;
}

int read_counted(int fd, size_t size, struct text *text)
{
	if (!text_reserve(text, size))
		return -ENOMEM;
	for (const size_t end = text->size + size;;) {
		text->data[text->size] = '\0';
		if (text->size == end)
			return 0;
		ssize_t got = read(fd, text->data + text->size, end - text->size);
		if (got == 0 || (got < 0 && errno != EINTR))
			return got == 0 ? -EPIPE : -errno;
		text->size += got > 0 ? (size_t)got : 0;
	}
}

int read_exact(int dir_fd, const char *path, size_t limit, struct text *text)
{
	AUTO_CLOSE int fd = open_regular(dir_fd, path, O_RDONLY);
	return fd < 0 ? fd : read_all(fd, limit, text);
}

int read_trusted(const char *path, size_t limit, struct text *text)
{
	AUTO_CLOSE int fd = open_trusted(AT_FDCWD, path, O_RDONLY);
	return fd < 0 ? fd : read_all(fd, limit, text);
}

int read_small(int dir_fd, const char *path, char *buffer, size_t size)
{
	buffer[0] = '\0';
	AUTO_CLOSE int fd = open_trusted(dir_fd, path, O_RDONLY);
	if (fd < 0)
		return fd;

	ssize_t got = read(fd, buffer, size - 1);
	if (got < 0)
		return -errno;
	buffer[got] = '\0';
	return (int)got;
}

/* A process chooses its own name, but nothing after the last bracket. */
char *stat_field(const char *text, int number)
{
	char *at = strrchr(text, ')');
	for (int field = 2; at && field < number; field++)
		at = strchr(at + 1, ' ');
	return at;
}

uint64_t labelled_number(const char *text, const char *label)
{
	for (const char *line = text; line; line = strchr(line, '\n')) {
		line += line[0] == '\n';
		const char *number = after_prefix(line, label);
		if (number)
			return strtoull(number, NULL, 10);
	}
	return 0;
}

int write_all(int fd, const void *bytes, size_t size)
{
	for (size_t done = 0; done < size;) {
		ssize_t written = write(fd, (const char *)bytes + done, size - done);
		if (written < 0 && errno != EINTR)
			return -errno;
		done += written > 0 ? (size_t)written : 0;
	}
	return 0;
}

int write_setting(int dir_fd, const char *path, const char *format, ...)
{
	char value[SETTING_MAX];
	va_list args;
	va_start(args, format);
	int size = vsnprintf(value, sizeof(value), format, args);
	va_end(args);
	if (size < 0 || (size_t)size >= sizeof(value))
		return -EOVERFLOW;

	AUTO_CLOSE int fd = open_trusted(dir_fd, path, O_WRONLY);
	return fd < 0 ? fd : write_all(fd, value, (size_t)size);
}

int nullify_streams(int last_fd)
{
	AUTO_CLOSE int null_fd = open_trusted(AT_FDCWD, "/dev/null", O_RDWR);
	if (null_fd < 0)
		return null_fd;
	for (int fd = 0; fd <= last_fd; fd++)
		if (dup2(null_fd, fd) < 0)
			return -errno;

	/* If one of them was closed, this has taken its place. */
	return null_fd <= last_fd && fcntl(take_fd(&null_fd), F_SETFD, 0) < 0 ? -errno : 0;
}

int close_others(const int *keep, size_t count)
{
	for (unsigned from = STDERR_FILENO + 1;;) {
		unsigned next = INT_MAX;
		for (size_t i = 0; i < count; i++)
			if (keep[i] >= (int)from && (unsigned)keep[i] < next)
				next = (unsigned)keep[i];
		if (next > from && syscall(SYS_close_range, from, next - 1, 0) < 0)
			return -errno;
		if (next == INT_MAX)
			return 0;
		from = next + 1;
	}
}

/* Root makes none in another user's folder: under sudo, HOME may still be theirs. */
static int make_folders(char *path, bool must_be_ours)
{
	struct stat st;
	if (stat(path, &st) == 0)
		return st.st_uid == geteuid() || !must_be_ours ? 0 : -EPERM;
	char *slash = strrchr(path, '/');
	if (errno != ENOENT || !slash)
		return -errno;

	*slash = '\0';
	int status = slash == path ? 0 : make_folders(path, geteuid() == 0);
	*slash = '/';
	if (status < 0 || mkdir(path, 0700) == 0)
		return status;
	return errno == EEXIST && stat(path, &st) == 0 && st.st_uid == geteuid() ? 0 : -errno;
}

int make_own_folder(const char *path)
{
	char copy[PATH_MAX];
	return snprintf(copy, sizeof(copy), "%s", path) < PATH_MAX ? make_folders(copy, true)
								   : -ENAMETOOLONG;
}

int64_t copy_some(int from_fd, int to_fd, uint64_t most)
{
	char bytes[64 * KIB];
	uint64_t total = 0;
	while (total < most) {
		ssize_t size = read(from_fd, bytes, min_u64(sizeof(bytes), most - total));
		int status = size < 0 ? -errno : write_all(to_fd, bytes, (size_t)size);
		if (status < 0)
			return status;
		if (size == 0)
			break;
		total += (uint64_t)size;
	}
	return (int64_t)total;
}
