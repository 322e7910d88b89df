#include "net/login/store.h"

#include <sys/file.h>
#include <unistd.h>

#include "base/path.h"
#include "base/tree.h"

#define FORMAT_VERSION 1

const char *login_store_folder(struct pool *pool, const char *store,
			       const struct agent_login *login)
{
	return pool_printf(pool, "%s/logins/%d-%s", store, FORMAT_VERSION, login->name);
}

int login_store_lock(const char *folder, struct error *err)
{
	AUTO_CLOSE int fd =
		make_own_folder(folder) ?: open_exact(AT_FDCWD, folder, O_RDONLY | O_DIRECTORY);
	if (fd < 0)
		return fail(err, fd, "create %s", folder);
	while (flock(fd, LOCK_EX) < 0)
		if (errno != EINTR)
			return fail(err, -errno, "lock %s", folder);
	return take_fd(&fd);
}

json_t *login_store_load(const char *folder, const char *name, struct error *err)
{
	AUTO_POOL struct pool pool = { 0 };
	return records_load(AT_FDCWD, path_join(&pool, folder, name), err);
}

/* The refresh token that this replaces is spent, so the new name must outlast a crash too. */
int login_store_save(int folder_fd, const char *name, json_t *records, struct error *err)
{
	if (records_save(folder_fd, name, records, true, err) < 0)
		return err->code;
	return fsync(folder_fd) < 0 ? fail(err, -errno, "store the login") : 0;
}

/* The folder stays, since others may be waiting for its lock. */
int login_store_clear(const char *folder, struct error *err)
{
	if (access(folder, F_OK) < 0 && errno == ENOENT)
		return 0;
	AUTO_POOL struct pool pool = { 0 };
	AUTO_CLOSE int fd = login_store_lock(folder, err);
	if (fd < 0)
		return fd;
	struct strings names = { 0 };
	int status = tree_list(&pool, fd, &names);
	for (size_t i = 0; status == 0 && i < names.count; i++)
		status = unlinkat(fd, names.items[i], 0) < 0 ? -errno : 0;
	return status < 0 ? fail(err, status, "empty %s", folder) : (int)names.count;
}
