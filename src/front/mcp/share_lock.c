/* Each name has two bytes of one file to lock, so nothing is left behind for a name. */
#include "base/fd.h"
#include "front/mcp/mcp.h"

#define LOCK_FILE "mcp.lock"
#define FNV_BASIS 0xcbf29ce484222325
#define FNV_PRIME 0x100000001b3

enum lock_byte {
	BYTE_MUTEX,
	BYTE_USERS,
};

/* The lock is the descriptor's, and so a child's too. Returns the type that the kernel answers. */
static short lock(int fd, const char *name, enum lock_byte byte, int command, short type)
{
	uint64_t hash = FNV_BASIS;
	for (; *name; name++)
		hash = (hash ^ (unsigned char)*name) * FNV_PRIME;
	struct flock range = { .l_type = type,
			       .l_start = (off_t)(hash >> 3 << 1 | byte),
			       .l_len = 1 };
	while (fcntl(fd, command, &range) < 0)
		if (errno != EINTR)
			return F_UNLCK;
	return range.l_type;
}

int share_lock_open(const char *store, const char *name, struct error *err)
{
	AUTO_TEXT struct text path = { 0 };
	text_printf(&path, "%s/" LOCK_FILE, store);
	int fd = make_own_folder(store) ?: create_exact(AT_FDCWD, text_string(&path), O_RDWR, 0600);
	if (fd < 0)
		return fail(err, fd, "open %s", text_string(&path));
	share_lock_acquire(fd, name);
	return fd;
}

void share_lock_acquire(int fd, const char *name)
{
	lock(fd, name, BYTE_MUTEX, F_OFD_SETLKW, F_WRLCK);
}

void share_lock_release(int fd, const char *name)
{
	lock(fd, name, BYTE_MUTEX, F_OFD_SETLK, F_UNLCK);
}

void share_lock_join(int fd, const char *name)
{
	lock(fd, name, BYTE_USERS, F_OFD_SETLK, F_RDLCK);
}

bool share_lock_have_others(int fd, const char *name)
{
	return lock(fd, name, BYTE_USERS, F_OFD_GETLK, F_WRLCK) != F_UNLCK;
}
