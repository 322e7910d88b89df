/*
 * Preloaded under gVisor, whose releases before 2023 refuse a flag that `ls` and `stat` pass. It
 * has no automounts, so the flag means nothing there. This links to no C library, and uses the
 * program's.
 */
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

/* NOLINTNEXTLINE(*parameter-name) */
int statx(int dir_fd, const char *path, int flags, unsigned mask, struct statx *out)
{
	return (int)syscall(SYS_statx, dir_fd, path, flags & ~AT_NO_AUTOMOUNT, mask, out);
}
