/*
 * Descriptors, and files that someone else may have replaced. Every function returns a negative
 * errno on failure. Only those that fill a `struct text` use the heap.
 */
#pragma once

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/types.h>

#include "base/text.h"

#define AUTO_CLOSE __attribute__((cleanup(close_fd)))

/* Closes *fd if it is open, and marks it closed. Keeps errno. */
void close_fd(int *fd);

static inline int take_fd(int *fd)
{
	int taken = *fd;
	*fd = -1;
	return taken;
}

/* Opens a path that the host controls, following links. */
int open_trusted(int dir_fd, const char *path, int flags);

/* Opens a path with no link anywhere in it. With O_PATH | O_NOFOLLOW, the last part may be one. */
int open_exact(int dir_fd, const char *path, int flags);

/* Like open_exact(), for a new file. */
int create_exact(int dir_fd, const char *path, int flags, mode_t mode);

/* Like open_exact(), with `root_fd` standing for "/", which the path can't leave. */
int open_beneath(int root_fd, const char *path, int flags);

/* lstat(), with no link on the way. */
int stat_exact(int dir_fd, const char *path, struct stat *st);

/* Opens a regular file with open_exact(), never blocking on a FIFO. Others give -EINVAL. */
int open_regular(int dir_fd, const char *path, int flags);

/* Appends all that is left in `fd`; -EFBIG if that is more than `limit` bytes. */
int read_all(int fd, size_t limit, struct text *text);

/* Appends just `size` bytes; -EPIPE if the stream ends first. */
int read_counted(int fd, size_t size, struct text *text);

/* open_regular(), then read_all(). */
int read_exact(int dir_fd, const char *path, size_t limit, struct text *text);

/* open_trusted(), then read_all(). */
int read_trusted(const char *path, size_t limit, struct text *text);

/* Reads the start of a kernel file into `buffer`, as a string. */
int read_small(int dir_fd, const char *path, char *buffer, size_t size);

/* The number after `label` at the start of a line of `text`, or 0. */
uint64_t labelled_number(const char *text, const char *label);

#define STAT_FIELD_PARENT 4

/* Where a field of /proc/PID/stat starts, by its number in proc(5) and from 3 on; or NULL. */
char *stat_field(const char *text, int number);

int write_all(int fd, const void *bytes, size_t size);

/* Copies until the end, or `most` bytes. Returns how many. */
int64_t copy_some(int from_fd, int to_fd, uint64_t most);

/* Writes one value to a kernel file. */
int write_setting(int dir_fd, const char *path, const char *format, ...) PRINTF_LIKE(3, 4);

/* Points descriptors 0 to `last_fd` at /dev/null. */
int nullify_streams(int last_fd);

/* Closes every descriptor from 3 up that is not among `keep`. */
int close_others(const int *keep, size_t count);

/* Makes a folder with mode 0700, and those above it, unless it is there. -EPERM if it isn't ours.
 */
int make_own_folder(const char *path);
