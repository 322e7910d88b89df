#include "tiers/landlock/rules.h"

#include <unistd.h>

#include "base/dir.h"
#include "base/path.h"
#include "init/landlock.h"
#include "init/landlock_kernel.h"

#define NET_BIND_AND_CONNECT_TCP UINT64_C(3)

struct rules {
	struct ruleset set;
	struct pool pool;
	struct strings hidden, hidden_folders;
};

static bool holds_any(const char *folder, const struct strings *paths)
{
	for (size_t i = 0; i < paths->count; i++)
		if (path_within(paths->items[i], folder))
			return true;
	return false;
}

/*
 * A rule can't take a right away. So on the way to something hidden, each of the other names gets a
 * rule of its own. The right to list a folder would reach into those below it.
 */
static int allow_around_hidden(struct rules *rules, int fd, const char *path, uint64_t rights)
{
	struct stat st;
	if (fstat(fd, &st) < 0)
		return -errno;
	if (S_ISLNK(st.st_mode) || strings_have(&rules->hidden, path))
		return 0;
	if (!S_ISDIR(st.st_mode))
		return landlock_allow(&rules->set, fd, rights & RIGHTS_OF_FILES);
	if (!holds_any(path, &rules->hidden))
		return landlock_allow(&rules->set, fd, rights);

	int status = holds_any(path, &rules->hidden_folders)
			     ? 0
			     : landlock_allow(&rules->set, fd, FS_READ_DIR);
	AUTO_DIR struct dir dir;
	dir_open(&dir, fd, ".");
	for (const char *name; status == 0 && (name = dir_next(&dir));) {
		const char *below = path_join(&rules->pool, path, name);
		AUTO_CLOSE int child_fd = open_exact(fd, name, O_PATH | O_NOFOLLOW);
		if (rules->pool.failed)
			return -ENOMEM;
		status = child_fd < 0 ? 0 : allow_around_hidden(rules, child_fd, below, rights);
	}
	return status;
}

static uint64_t rights_of(const struct step *step)
{
	if (step->kind == STEP_DEVICE)
		return FS_READ_FILE | RIGHTS_DEVICE;
	return step->writable ? RIGHTS_WRITE_TREE : RIGHTS_READ;
}

static int allow_step(struct rules *rules, const struct step *step)
{
	struct stat st;
	AUTO_CLOSE int fd = open_exact(AT_FDCWD, step->path, O_PATH);
	if (fd < 0)
		return step->requested || step->writable || error_is_transient(fd) ? fd : 0;
	if (step->ino && (fstat(fd, &st) < 0 || st.st_dev != step->dev || st.st_ino != step->ino))
		return -ESTALE;
	return allow_around_hidden(rules, fd, step->path, rights_of(step));
}

int landlock_rules_new(int abi, const struct layout *layout, struct error *err)
{
	struct rules rules = { landlock_ruleset_new(abi, NET_BIND_AND_CONNECT_TCP) };
	if (rules.set.fd < 0)
		return fail(err, rules.set.fd, "apply Landlock");
	const struct step *steps = layout->steps, *end = steps + layout->count;
	for (const struct step *step = steps; step < end; step++) {
		if (step->kind == STEP_DENY)
			strings_add(&rules.pool, &rules.hidden, step->path);
		if (step->kind == STEP_DENY && step->is_dir)
			strings_add(&rules.pool, &rules.hidden_folders, step->path);
	}

	int status = pool_check(&rules.pool, err);
	for (const struct step *step = steps; status == 0 && step < end; step++)
		if ((step->kind == STEP_SHARE || step->kind == STEP_DEVICE) &&
		    (status = allow_step(&rules, step)) < 0)
			fail(err, status, "share %s", step->path);
	pool_free(&rules.pool);
	if (status < 0)
		close_fd(&rules.set.fd);
	return status < 0 ? status : rules.set.fd;
}

int landlock_rules_enforce(int rules_fd, struct error *err)
{
	struct ruleset set = { rules_fd, UINT64_MAX };
	int status = 0;
	for (int fd = 0; status == 0 && fd <= STDERR_FILENO; fd++) {
		status = landlock_allow_stream(&set, fd);
		if (status == 0 && isatty(fd))
			status = landlock_allow(&set, fd, FS_IOCTL_DEV);
	}
	return landlock_enforce(&set, status, err);
}

/* Any layer forbids renames between folders, unless it allows them. */
int landlock_rules_nest(void)
{
	struct ruleset set = landlock_ruleset_of(
		(struct ruleset_attributes){ .handled_fs = FS_REFER, .scoped = SCOPE_SIGNALS });
	AUTO_CLOSE int root_fd = open_trusted(AT_FDCWD, "/", O_PATH);
	int status = set.fd < 0 ? set.fd : root_fd;
	if (status >= 0)
		status = landlock_allow(&set, root_fd, FS_REFER);
	struct error ignored;
	return landlock_enforce(&set, status, &ignored);
}
