#include "workspace/place.h"

#include <stdio.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/path.h"
#include "workspace/rules.h"
#include "workspace/survey.h"

/* The same each time, so that the next try clears away what a kill has left. */
#define DRAFT_NAME ".draft" RULES_DISARMED_SUFFIX

/* Root by name alone can't give a file away, and has no need to. */
static int give_away(int fd, const struct entry *entry)
{
	return geteuid() == 0 && fchownat(fd, "", entry->uid, entry->gid, AT_EMPTY_PATH) < 0 &&
			       errno != EINVAL && errno != EPERM
		       ? -errno
		       : 0;
}

int place_attributes(int fd, const struct entry *entry)
{
	char path[32];
	snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
	int status = give_away(fd, entry);
	return status == 0 && chmod(path, entry->mode & ALLPERMS) < 0 ? -errno : status;
}

int place_open_parent(const char *path, bool creates)
{
	AUTO_POOL struct pool pool = { 0 };
	const char *folder = path_parent(&pool, path);
	int fd = pool.failed ? -ENOMEM : open_exact(AT_FDCWD, folder, O_PATH | O_DIRECTORY);
	if (fd != -ENOENT || !creates)
		return fd;

	struct stat st;
	AUTO_CLOSE int outer_fd = place_open_parent(folder, true);
	if (outer_fd < 0)
		return outer_fd;
	if (fstat(outer_fd, &st) < 0 || mkdirat(outer_fd, path_name(folder), 0700) < 0)
		return -errno;
	fd = open_exact(outer_fd, path_name(folder), O_PATH | O_DIRECTORY);
	const struct entry outer = entry_of(&st);
	if (fd >= 0)
		place_attributes(fd, &outer);
	return fd;
}

static int draft_regular(int folder_fd, const struct entry *entry, const struct text *text,
			 const struct store *store)
{
	AUTO_CLOSE int fd = create_exact(folder_fd, DRAFT_NAME, O_WRONLY | O_EXCL, 0600);
	if (fd < 0)
		return fd;
	int status = text ? write_all(fd, text_string(text), text->size)
			  : store_copy_out(store, entry, fd);
	return status ?: place_attributes(fd, entry);
}

static int draft_other(int folder_fd, const struct entry *entry, const struct text *text,
		       const struct store *store)
{
	AUTO_TEXT struct text target = { 0 };
	bool is_link = S_ISLNK(entry->mode);
	int status = is_link && !text ? store_read(store, entry, PATH_MAX, &target) : 0;
	if (status < 0)
		return status;
	if (is_link ? symlinkat(text_string(text ?: &target), folder_fd, DRAFT_NAME) < 0
		    : mkfifoat(folder_fd, DRAFT_NAME, 0600) < 0)
		return -errno;

	struct stat st;
	AUTO_CLOSE int fd = open_exact(folder_fd, DRAFT_NAME, O_PATH | O_NOFOLLOW);
	if (fd < 0 || fstat(fd, &st) < 0 || ((st.st_mode ^ entry->mode) & S_IFMT))
		return fd < 0 ? fd : -ESTALE;
	return is_link ? give_away(fd, entry) : place_attributes(fd, entry);
}

int place_file(int folder_fd, const char *name, const struct entry *entry, const struct text *text,
	       const struct store *store)
{
	unlinkat(folder_fd, DRAFT_NAME, 0);
	int status = S_ISREG(entry->mode) ? draft_regular(folder_fd, entry, text, store)
					  : draft_other(folder_fd, entry, text, store);
	if (status == 0 && renameat(folder_fd, DRAFT_NAME, folder_fd, name) < 0)
		status = -errno;
	if (status < 0)
		unlinkat(folder_fd, DRAFT_NAME, 0);
	return status;
}
