/*
 * Preloaded into programs that use glibc, under gVisor. It makes up for two faults of the release
 * in Debian 12, and changes nothing in later ones. It is linked to no C library, and uses the
 * program's.
 */
#undef _FORTIFY_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

/* NOLINTBEGIN(*parameter-name) */
ssize_t real_read(int fd, void *bytes, size_t size) __asm__("__read");
ssize_t real_write(int fd, const void *bytes, size_t size) __asm__("__write");

/* Otherwise AddressSanitizer won't start behind this library. */
const char *sanitizer_options(void) __asm__("__asan_default_options");

const char *sanitizer_options(void)
{
	return "verify_asan_link_order=0";
}

/* It refuses this flag, which `ls` and `stat` pass, though it has no automounts. */
int statx(int dir_fd, const char *path, int flags, unsigned mask, struct statx *out)
{
	return (int)syscall(SYS_statx, dir_fd, path, flags & ~AT_NO_AUTOMOUNT, mask, out);
}

/* On a socket of the host's, only the socket calls block. */
static bool should_have_blocked(int fd, ssize_t done)
{
	if (done >= 0 || errno != EAGAIN)
		return false;
	int type;
	bool should = !(fcntl(fd, F_GETFL) & O_NONBLOCK) &&
		      getsockopt(fd, SOL_SOCKET, SO_TYPE, &type, &(socklen_t){ sizeof(type) }) == 0;
	errno = EAGAIN;
	return should;
}

ssize_t read(int fd, void *bytes, size_t size)
{
	ssize_t done = real_read(fd, bytes, size);
	return should_have_blocked(fd, done) ? recv(fd, bytes, size, 0) : done;
}

ssize_t write(int fd, const void *bytes, size_t size)
{
	ssize_t done = real_write(fd, bytes, size);
	return should_have_blocked(fd, done) ? send(fd, bytes, size, 0) : done;
}

ssize_t readv(int fd, const struct iovec *parts, int count)
{
	ssize_t done = syscall(SYS_readv, fd, parts, count);
	struct msghdr message = { .msg_iov = (struct iovec *)parts, .msg_iovlen = (size_t)count };
	return should_have_blocked(fd, done) ? recvmsg(fd, &message, 0) : done;
}

ssize_t writev(int fd, const struct iovec *parts, int count)
{
	ssize_t done = syscall(SYS_writev, fd, parts, count);
	struct msghdr message = { .msg_iov = (struct iovec *)parts, .msg_iovlen = (size_t)count };
	return should_have_blocked(fd, done) ? sendmsg(fd, &message, 0) : done;
}
/* NOLINTEND(*parameter-name) */
