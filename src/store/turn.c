#include "store/turn.h"

#include <sha2.h>
#include <stdlib.h>

#include "base/path.h"

#define FILE_NAME "turns-1.lock"

/* Each name has one byte of an empty file, so none needs a file to be made or removed. */
int turn_take(const char *store, const char *name, enum turn_kind kind)
{
	AUTO_POOL struct pool pool = { 0 };
	AUTO_CLOSE int fd =
		create_exact(AT_FDCWD, path_join(&pool, store, FILE_NAME), O_RDWR, 0600);
	if (fd < 0)
		return fd;
	char hex[SHA256_DIGEST_STRING_LENGTH];
	SHA256Data((const uint8_t *)name, strlen(name), hex);
	hex[15] = '\0';
	struct flock byte = { .l_type = kind == TURN_SHARED ? F_RDLCK : F_WRLCK,
			      .l_start = strtoll(hex, NULL, 16),
			      .l_len = 1 };
	while (fcntl(fd, kind == TURN_IF_FREE ? F_OFD_SETLK : F_OFD_SETLKW, &byte) < 0)
		if (errno != EINTR)
			return -errno;
	return take_fd(&fd);
}
