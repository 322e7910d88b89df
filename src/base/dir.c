#include "base/dir.h"

#include <errno.h>

int dir_open(struct dir *dir, int dir_fd, const char *path)
{
	dir->fd = open_exact(dir_fd, path, O_RDONLY | O_DIRECTORY);
	dir->error = dir->fd < 0 ? dir->fd : 0;
	dir->type = DT_UNKNOWN;
	dir->at = dir->size = 0;
	return dir->error;
}

void dir_close(struct dir *dir)
{
	close_fd(&dir->fd);
}

static bool refill(struct dir *dir)
{
	ssize_t size = getdents64(dir->fd, dir->buffer, sizeof(dir->buffer));
	if (size < 0)
		dir->error = -errno;
	dir->at = 0;
	dir->size = size > 0 ? (size_t)size : 0;
	return size > 0;
}

const char *dir_next(struct dir *dir)
{
	while (dir->error == 0 && (dir->at < dir->size || refill(dir))) {
		const char *record = dir->buffer + dir->at;
		const char *name = record + offsetof(struct dirent64, d_name);
		unsigned short record_size;
		memcpy(&record_size, record + offsetof(struct dirent64, d_reclen),
		       sizeof(record_size));
		dir->at += record_size;
		if (name[0] == '.' && (same(name, ".") || same(name, "..")))
			continue;

		/* Some file systems don't give the type with the name. */
		struct stat st;
		dir->type = (unsigned char)record[offsetof(struct dirent64, d_type)];
		if (dir->type == DT_UNKNOWN &&
		    fstatat(dir->fd, name, &st, AT_SYMLINK_NOFOLLOW) == 0)
			dir->type = IFTODT(st.st_mode);
		return name;
	}
	return NULL;
}
