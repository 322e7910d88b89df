/* The calls that set or tell a file's owner, make a file that needs one, or change one of the
 * host's. */
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/fd.h"
#include "rootfs/sudo/calls.h"
#include "rootfs/sudo/copy_up.h"
#include "rootfs/sudo/owner.h"

#define PAGE_BYTES 4096 /* a read that crosses into an unmapped page would fail */
#define CREATING (O_CREAT | (O_TMPFILE & ~O_DIRECTORY))
#define WRITING (O_WRONLY | O_RDWR | O_TRUNC)

/* A file of the caller's, by a path that means the same to us. */
struct target {
	char path[PATH_MAX];
	bool follows;
	bool is_descriptor;
};

static int read_path(const struct call *call, uint64_t address, char path[PATH_MAX])
{
	for (size_t at = 0, size; at < PATH_MAX; at += size) {
		size = min_u64(PATH_MAX - at, PAGE_BYTES - (address + at) % PAGE_BYTES);
		if (call_read(call, address + at, path + at, size) < 0)
			return -EFAULT;
		if (memchr(path + at, '\0', size))
			return 0;
	}
	return -ENAMETOOLONG;
}

static int proc_path(pid_t pid, int folder_fd, const char *path, struct target *target)
{
	char *out = target->path;
	const char *own =
		after_prefix(path, "/proc/self/") ?: after_prefix(path, "/proc/thread-self/");
	const char *slash = path[0] ? "/" : "";
	int size;
	if (own || after_prefix(path, "/dev/fd/"))
		size = snprintf(out, PATH_MAX, "/proc/%d/%s", pid, own ?: path + strlen("/dev/"));
	else if (path[0] == '/')
		size = snprintf(out, PATH_MAX, "%s", path);
	else if (folder_fd == AT_FDCWD)
		size = snprintf(out, PATH_MAX, "/proc/%d/cwd%s%s", pid, slash, path);
	else
		size = snprintf(out, PATH_MAX, "/proc/%d/fd/%d%s%s", pid, folder_fd, slash, path);
	return size < PATH_MAX ? 0 : -ENAMETOOLONG;
}

static uint64_t argument_or(const struct call *call, int index, uint64_t absent)
{
	return index == NO_ARGUMENT ? absent : call->arguments[index];
}

static int find_target(const struct call *call, struct target *target)
{
	const struct operands *at = &call->rule->at;
	uint64_t flags = argument_or(call, at->flags, 0), address = argument_or(call, at->path, 0);
	bool may_be_empty = at->path == NO_ARGUMENT || flags & AT_EMPTY_PATH;
	char path[PATH_MAX];
	path[0] = '\0';
	int status = address || !may_be_empty ? read_path(call, address, path) : 0;
	if (status < 0)
		return status;
	if (!path[0] && !may_be_empty)
		return -ENOENT;
	target->is_descriptor = !path[0];
	target->follows = !path[0] || flags & AT_SYMLINK_FOLLOW ||
			  !(at->no_follow || flags & AT_SYMLINK_NOFOLLOW);
	return proc_path(call->pid, (int)argument_or(call, at->folder, AT_FDCWD), path, target);
}

static int stat_target(const struct target *target, struct stat *st)
{
	if (fstatat(AT_FDCWD, target->path, st, target->follows ? 0 : AT_SYMLINK_NOFOLLOW) == 0)
		return 0;
	return errno == ENOENT && target->is_descriptor ? -EBADF : -errno;
}

/* start-stop-daemon takes the owner of /proc/PID for the process's user. */
static bool find_process_owner(const struct call *call, const struct target *target,
			       struct owner *owner)
{
	const char *name = strrchr(target->path, '/') + 1;
	if (target->is_descriptor || !name[0] || name[strspn(name, "0123456789")])
		return false;
	char path[32];
	struct stat named, process;
	snprintf(path, sizeof(path), "/proc/%s", name);
	if (stat(path, &process) < 0 || stat_target(target, &named) < 0 ||
	    named.st_dev != process.st_dev || named.st_ino != process.st_ino)
		return false;
	*owner = fake_ids_effective(call->table, (pid_t)strtol(name, NULL, 10));
	return true;
}

static bool find_owner(const struct call *call, struct owner *owner)
{
	struct target target;
	return find_target(call, &target) == 0 && (owner_load(target.path, target.follows, owner) ||
						   find_process_owner(call, &target, owner));
}

/* Most files are root's, and then the caller need not stop a second time. */
static enum call_action enter_stat(struct call *call)
{
	return find_owner(call, &(struct owner){ 0 }) ? CALL_STOP_AT_EXIT : CALL_CONTINUE;
}

/* In both structures, the group follows the user. */
static void show_owner(const struct call *call)
{
	struct owner owner;
	size_t offset = call->rule->number == SYS_statx ? offsetof(struct statx, stx_uid)
							: offsetof(struct stat, st_uid);
	if (find_owner(call, &owner))
		call_write(call, call->arguments[call->rule->at.data] + offset, &owner,
			   sizeof(owner));
}

static enum call_action change_owner(struct call *call)
{
	const uint64_t *given = &call->arguments[call->rule->at.data];
	struct owner wanted = { given[0], given[1] }, present;
	struct target target = { 0 };
	struct stat st = { 0 };
	int status = find_target(call, &target) ?: stat_target(&target, &st);
	if (status < 0)
		return call_answer(call, status);

	/* A file of the host's, which the kernel will refuse to change. */
	if (st.st_uid != 0)
		return CALL_CONTINUE;
	owner_load(target.path, target.follows, &present);
	const struct fake_ids *ids = fake_ids_get(call->table, call->pid);
	if (!fake_ids_are_privileged(ids) && wanted.uid != ID_UNCHANGED &&
	    wanted.uid != ids->of[USER_IDS].fs)
		return call_answer(call, -EPERM);
	wanted.uid = wanted.uid == ID_UNCHANGED ? present.uid : wanted.uid;
	wanted.gid = wanted.gid == ID_UNCHANGED ? present.gid : wanted.gid;
	bool is_same = wanted.uid == present.uid && wanted.gid == present.gid;
	return call_answer(call, is_same ? 0 : owner_save(target.path, target.follows, wanted));
}

static struct owner creator(const struct call *call)
{
	const struct fake_ids *ids = fake_ids_get(call->table, call->pid);
	return (struct owner){ ids->of[USER_IDS].fs, ids->of[GROUP_IDS].fs };
}

static enum call_action enter_create(struct call *call)
{
	struct owner owner = creator(call);
	if (owner.uid == 0 && owner.gid == 0)
		return CALL_CONTINUE;
	const struct condition *only = &call->rule->only;
	if (only->mask && !(call->arguments[only->argument] & O_CREAT))
		return CALL_STOP_AT_EXIT; /* O_TMPFILE, whose file is always new */
	struct target target;
	struct stat st;
	bool is_new = find_target(call, &target) == 0 && stat_target(&target, &st) == -ENOENT;
	return is_new ? CALL_STOP_AT_EXIT : CALL_CONTINUE;
}

static void own_new_file(const struct call *call)
{
	struct target target;
	proc_path(call->pid, (int)call->result, "", &target);
	owner_save(target.path, true, creator(call));
}

static void own_new_folder(const struct call *call)
{
	struct target target;
	if (find_target(call, &target) == 0)
		owner_save(target.path, false, creator(call));
}

/* A descriptor would go on naming the host's file, so a copy is of no use to it. */
static enum call_action copy_up(struct call *call)
{
	struct target target;
	if (find_target(call, &target) < 0 || target.is_descriptor)
		return CALL_CONTINUE;
	AUTO_CLOSE int fd =
		open_trusted(AT_FDCWD, target.path, O_PATH | (target.follows ? 0 : O_NOFOLLOW));
	char link[32], path[PATH_MAX + 1] = "";
	snprintf(link, sizeof(link), "/proc/self/fd/%d", fd);
	if (fd >= 0 && readlink(link, path, PATH_MAX) > 0)
		copy_up_unmapped(path);
	return CALL_CONTINUE;
}

#define NO NO_ARGUMENT

/* The operands are the folder, the path, the AT_ flags and the data. */
static const struct rule RULES[] = {
	{ SYS_newfstatat, .at_entry = enter_stat, show_owner, .at = { 0, 1, 3, 2 } },
	{ SYS_fstat, .at_entry = enter_stat, show_owner, .at = { 0, NO, NO, 1 } },
	{ SYS_statx, .at_entry = enter_stat, show_owner, .at = { 0, 1, 2, 4 } },
	{ SYS_fchownat, .at_entry = change_owner, .at = { 0, 1, 4, 2 } },
	{ SYS_fchown, .at_entry = change_owner, .at = { 0, NO, NO, 1 } },
	{ SYS_mkdirat, .at_entry = enter_create, own_new_folder, .at = { 0, 1, NO } },
	{ SYS_openat, .at_entry = enter_create, own_new_file, .at = { 0, 1, NO },
	  .only = { 2, CREATING } },
#if defined(__x86_64__)
	{ SYS_stat, .at_entry = enter_stat, show_owner, .at = { NO, 0, NO, 1 } },
	{ SYS_lstat, .at_entry = enter_stat, show_owner,
	  .at = { NO, 0, NO, 1, .no_follow = true } },
	{ SYS_chown, .at_entry = change_owner, .at = { NO, 0, NO, 1 } },
	{ SYS_lchown, .at_entry = change_owner, .at = { NO, 0, NO, 1, .no_follow = true } },
	{ SYS_mkdir, .at_entry = enter_create, own_new_folder, .at = { NO, 0, NO } },
	{ SYS_open, .at_entry = enter_create, own_new_file, .at = { NO, 0, NO },
	  .only = { 1, CREATING } },
	{ SYS_creat, .at_entry = enter_create, own_new_file, .at = { NO, 0, NO } },
#endif
};

const struct rules FILE_RULES = { RULES, COUNT_OF(RULES) };

/* For one call, the filter heeds only the last rule's condition, which must cover the others'. */
static const struct rule CHANGES[] = {
	{ SYS_openat, .at_entry = copy_up, .at = { 0, 1, NO }, .only = { 2, WRITING | CREATING } },
	{ SYS_truncate, .at_entry = copy_up, .at = { NO, 0, NO } },
	{ SYS_linkat, .at_entry = copy_up, .at = { 0, 1, 4, .no_follow = true } },
	{ SYS_renameat, .at_entry = copy_up, .at = { 0, 1, NO, .no_follow = true } },
	{ SYS_renameat2, .at_entry = copy_up, .at = { 2, 3, NO, .no_follow = true },
	  .only = { 4, RENAME_EXCHANGE } },
	{ SYS_renameat2, .at_entry = copy_up, .at = { 0, 1, NO, .no_follow = true } },
	{ SYS_fchmodat, .at_entry = copy_up, .at = { 0, 1, NO } },
	{ SYS_fchownat, .at_entry = copy_up, .at = { 0, 1, 4 } },
	{ SYS_utimensat, .at_entry = copy_up, .at = { 0, 1, 3 } },
	{ SYS_setxattr, .at_entry = copy_up, .at = { NO, 0, NO } },
	{ SYS_lsetxattr, .at_entry = copy_up, .at = { NO, 0, NO, .no_follow = true } },
#if defined(__x86_64__)
	{ SYS_open, .at_entry = copy_up, .at = { NO, 0, NO }, .only = { 1, WRITING | CREATING } },
	{ SYS_creat, .at_entry = copy_up, .at = { NO, 0, NO } },
	{ SYS_link, .at_entry = copy_up, .at = { NO, 0, NO, .no_follow = true } },
	{ SYS_rename, .at_entry = copy_up, .at = { NO, 0, NO, .no_follow = true } },
	{ SYS_chmod, .at_entry = copy_up, .at = { NO, 0, NO } },
	{ SYS_chown, .at_entry = copy_up, .at = { NO, 0, NO } },
	{ SYS_lchown, .at_entry = copy_up, .at = { NO, 0, NO, .no_follow = true } },
	{ SYS_utime, .at_entry = copy_up, .at = { NO, 0, NO } },
	{ SYS_utimes, .at_entry = copy_up, .at = { NO, 0, NO } },
#endif
};

const struct rules COPY_UP_RULES = { CHANGES, COUNT_OF(CHANGES) };
