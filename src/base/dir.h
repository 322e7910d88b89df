/* Reads the names in a folder, with no heap. */
#pragma once

#include <dirent.h>

#include "base/fd.h"

#define DIR_BUFFER_BYTES 4096

struct dir {
	int fd;
	int error;          /* why opening or reading stopped early: a negative errno, or 0 */
	unsigned char type; /* DT_* of the name last returned */
	size_t at, size;
	_Alignas(struct dirent64) char buffer[DIR_BUFFER_BYTES];
};

#define AUTO_DIR __attribute__((cleanup(dir_close)))

/* Opens with open_exact(). On failure the folder reads as empty, and `error` says why. */
int dir_open(struct dir *dir, int dir_fd, const char *path);
void dir_close(struct dir *dir);

/* The next name other than "." and "..", valid until the next call; or NULL. */
const char *dir_next(struct dir *dir);
