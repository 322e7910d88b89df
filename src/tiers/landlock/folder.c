/* Root works here with the owner's rights alone, so a link that is planted leads it nowhere. */
#include "tiers/landlock/folder.h"

#include <sys/file.h>
#include <sys/fsuid.h>
#include <unistd.h>

#include "base/dir.h"
#include "base/path.h"
#include "base/tree.h"

#define MAKE_TRIES 8

static void act_as(uid_t uid, gid_t gid)
{
	setfsgid(gid);
	setfsuid(uid);
}

/* Another run may sweep it away before it is locked. */
static int make_locked(const char *folder)
{
	for (int attempt = 0; attempt < MAKE_TRIES; attempt++) {
		if (mkdir(folder, 0700) < 0)
			return -errno;
		struct stat st;
		AUTO_CLOSE int fd = open_exact(AT_FDCWD, folder, O_RDONLY | O_DIRECTORY);
		if (fd == -ENOENT)
			continue;
		if (fd < 0 || flock(fd, LOCK_EX) < 0 || fstat(fd, &st) < 0) {
			int status = fd < 0 ? fd : -errno;
			rmdir(folder);
			return status;
		}
		if (st.st_nlink > 0)
			return take_fd(&fd);
	}
	return -EAGAIN;
}

static int make_step(int folder_fd, const char *name, const struct step *step)
{
	AUTO_POOL struct pool pool = { 0 };
	for (const char *slash = name; (slash = strchr(slash + 1, '/'));)
		mkdirat(folder_fd, pool_copy(&pool, name, (size_t)(slash - name)), 0700);
	if (step->kind == STEP_LINK)
		return symlinkat(step->text, folder_fd, name) < 0 ? -errno : 0;
	if (step->kind == STEP_PRIVATE)
		return mkdirat(folder_fd, name, 0700) < 0 ? -errno : 0;
	AUTO_CLOSE int fd = create_exact(folder_fd, name, O_WRONLY | O_EXCL, 0400);
	return fd < 0 ? fd : write_all(fd, step->text, strlen(step->text));
}

int private_folder_make(const char *folder, const struct layout *layout,
			const struct identity *identity, struct error *err)
{
	act_as(identity->host_uid, identity->host_gid);
	AUTO_CLOSE int fd = make_locked(folder);
	int status = fd < 0 ? fd : 0;
	for (size_t i = 0; status == 0 && i < layout->count; i++) {
		const struct step *step = &layout->steps[i];
		if (step->kind == STEP_PRIVATE || step->kind == STEP_FILE ||
		    step->kind == STEP_LINK)
			status = make_step(fd, path_below(step->path, folder), step);
	}
	act_as(geteuid(), getegid());
	if (status == 0)
		return take_fd(&fd);
	if (fd >= 0)
		private_folder_remove(folder);
	fail(err, status, "make the private folder %s", folder);
	return error_advise(err, "To have it elsewhere, set TMPDIR");
}

int private_folder_remove(const char *folder)
{
	struct stat st;
	AUTO_POOL struct pool pool = { 0 };
	AUTO_CLOSE int parent_fd = open_exact(AT_FDCWD, path_parent(&pool, folder), O_PATH);
	if (parent_fd < 0 || fstatat(parent_fd, path_name(folder), &st, AT_SYMLINK_NOFOLLOW) < 0)
		return errno == ENOENT ? 0 : -errno;
	if (geteuid() == 0)
		act_as(st.st_uid, st.st_gid);
	int status = tree_remove(parent_fd, path_name(folder));
	act_as(geteuid(), getegid());
	return status;
}

void private_folder_sweep(const char *folder)
{
	AUTO_POOL struct pool pool = { 0 };
	const char *parent = path_parent(&pool, folder);
	AUTO_DIR struct dir dir;
	dir_open(&dir, AT_FDCWD, parent);
	for (const char *name; (name = dir_next(&dir));) {
		const char *tag = after_prefix(name, PRIVATE_FOLDER_PREFIX);
		if (!tag || strlen(name) != strlen(path_name(folder)) ||
		    tag[strspn(tag, "0123456789abcdef")])
			continue;
		struct stat st;
		AUTO_CLOSE int fd = open_exact(dir.fd, name, O_RDONLY | O_DIRECTORY);
		if (fd >= 0 && fstat(fd, &st) == 0 && (st.st_uid == geteuid() || geteuid() == 0) &&
		    flock(fd, LOCK_EX | LOCK_NB) == 0)
			private_folder_remove(path_join(&pool, parent, name));
	}
}
