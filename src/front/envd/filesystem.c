/* E2B's filesystem service, apart from watching. */
#include <ftw.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/path.h"
#include "front/envd/entry.h"
#include "front/envd/routes.h"

#define LISTED_MAX 100000
#define OPEN_FOLDERS_MAX 32
#define SAID_BYTES_MAX KIB

static const char *path_of(struct request *request, const json_t *message, const char *name)
{
	return user_path(&request->pool, &request->user, json_text(message, name));
}

static int answer_entry(struct request *request, const char *path, struct error *err)
{
	json_t *entry = entry_describe(path, NULL);
	if (!entry)
		return fail(err, errno == ENOTDIR ? -ENOENT : -errno, "find '%s'", path);
	request->answer = json_pack("{so}", "entry", entry);
	return 0;
}

int filesystem_stat(struct request *request, json_t *message, struct error *err)
{
	return answer_entry(request, path_of(request, message, "path"), err);
}

int filesystem_make_dir(struct request *request, json_t *message, struct error *err)
{
	const char *path = path_of(request, message, "path");
	struct stat st;
	if (stat(path, &st) == 0 && S_ISDIR(st.st_mode))
		return fail(err, -EEXIST, "make the folder '%s'", path);
	return entry_make_folders(request, path, err) ?: answer_entry(request, path, err);
}

/* Only mv knows why it failed, and whether that was before or after the copy. */
static int move_by_copying(const char *from, const char *to, struct error *err)
{
	const char *words[] = { "/bin/mv", "-T", "--", from, to, NULL };
	char said[SAID_BYTES_MAX] = "";
	AUTO_CLOSE int said_fd = memfd_create("mv", MFD_CLOEXEC);
	posix_spawn_file_actions_t actions;
	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, said_fd, STDERR_FILENO);
	pid_t pid;
	int status = -1;
	if (posix_spawn(&pid, words[0], &actions, NULL, (char *const *)words, environ) == 0)
		waitpid(pid, &status, 0);
	posix_spawn_file_actions_destroy(&actions);
	if (status == 0)
		return 0;
	if (pread(said_fd, said, sizeof(said) - 1, 0) <= 0)
		return fail(err, -EXDEV, "move '%s' to '%s' with %s", from, to, words[0]);
	return fail_saying(err, -EXDEV, "%.*s", (int)strcspn(said, "\n"), said);
}

int filesystem_move(struct request *request, json_t *message, struct error *err)
{
	const char *from = path_of(request, message, "source"),
		   *to = path_of(request, message, "destination");
	if (lstat(from, &(struct stat){ 0 }) < 0)
		return fail(err, -errno, "find '%s'", from);
	if (entry_make_folders(request, path_parent(&request->pool, to), err) < 0)
		return err->code;
	int status = rename(from, to) < 0 ? -errno : 0;

	/* Home, /tmp and the root are separate mounts, and an overlay can't rename every folder. */
	if (status == -EXDEV)
		return move_by_copying(from, to, err) ?: answer_entry(request, to, err);
	if (status < 0)
		return fail(err, status, "move '%s' to '%s'", from, to);
	return answer_entry(request, to, err);
}

/* NOLINTNEXTLINE(misc-no-recursion): a path's length bounds it */
static int list(const char *folder, long long depth, json_t *entries, json_t *owners,
		struct error *err)
{
	AUTO_POOL struct pool pool = { 0 };
	struct strings names = { 0 };
	int status = entry_list(&pool, folder, &names);
	if (status < 0)
		return fail(err, status, "list '%s'", folder);
	for (size_t i = 0; i < names.count; i++) {
		const char *path = path_join(&pool, folder, names.items[i]);
		struct stat st;
		if (json_array_size(entries) == LISTED_MAX)
			return fail_saying(err, -EFBIG, "a listing may have at most %d entries",
					   LISTED_MAX);
		json_array_append_new(entries, entry_describe(path, owners));
		if (depth > 1 && lstat(path, &st) == 0 && S_ISDIR(st.st_mode) &&
		    list(path, depth - 1, entries, owners, err) < 0 && err->code != -ENOENT)
			return err->code;
	}
	return 0;
}

int filesystem_list_dir(struct request *request, json_t *message, struct error *err)
{
	json_t *entries = json_array();
	json_auto_t *owners = json_object();
	request->answer = json_pack("{so}", "entries", entries);
	return list(path_of(request, message, "path"), json_whole(message, "depth"), entries,
		    owners, err);
}

static int remove_one(const char *path, const struct stat *st, int type, struct FTW *where)
{
	(void)st, (void)type, (void)where;
	return remove(path) < 0 && errno != ENOENT ? -1 : 0;
}

int filesystem_remove(struct request *request, json_t *message, struct error *err)
{
	if (!json_text(message, "path")[0])
		return refuse(err, "the path to remove is empty");
	const char *path = path_of(request, message, "path");
	if (same(path, "/"))
		return refuse(err, "/ can't be removed");
	int status =
		nftw(path, remove_one, OPEN_FOLDERS_MAX, FTW_DEPTH | FTW_PHYS) == 0 ? 0 : -errno;
	return status < 0 && status != -ENOENT ? fail(err, status, "remove '%s'", path) : 0;
}
