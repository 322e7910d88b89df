/* The calls that set or tell a file's owner, or make a file that needs one. */
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "rootfs/sudo/calls.h"
#include "rootfs/sudo/owner.h"

#define PAGE_BYTES 4096 /* a read that crosses into an unmapped page would fail */
#define CREATING (O_CREAT | (O_TMPFILE & ~O_DIRECTORY))

/* A file of the caller's, by a path that means the same to us. */
struct place {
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

static int spell(pid_t pid, int folder_fd, const char *path, struct place *place)
{
	char *out = place->path;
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

static int locate(const struct call *call, struct place *place)
{
	const struct operands *at = &call->rule->at;
	int flags = at->flags == NO_ARGUMENT ? 0 : (int)call->arguments[at->flags];
	bool may_be_empty = at->path == NO_ARGUMENT || flags & AT_EMPTY_PATH;
	uint64_t address = at->path == NO_ARGUMENT ? 0 : call->arguments[at->path];
	char path[PATH_MAX];
	path[0] = '\0';
	int status = address || !may_be_empty ? read_path(call, address, path) : 0;
	if (status < 0 || (!path[0] && !may_be_empty))
		return status ?: -ENOENT;
	place->is_descriptor = !path[0];
	place->follows = !path[0] || !(at->stays_at_link || flags & AT_SYMLINK_NOFOLLOW);
	return spell(call->pid,
		     at->folder == NO_ARGUMENT ? AT_FDCWD : (int)call->arguments[at->folder], path,
		     place);
}

static int inspect(const struct place *place, struct stat *st)
{
	if (fstatat(AT_FDCWD, place->path, st, place->follows ? 0 : AT_SYMLINK_NOFOLLOW) == 0)
		return 0;
	return errno == ENOENT && place->is_descriptor ? -EBADF : -errno;
}

/* start-stop-daemon takes the owner of /proc/PID for the process's user. */
static bool find_process_owner(const struct call *call, const struct place *place,
			       struct owner *owner)
{
	const char *name = strrchr(place->path, '/') + 1;
	if (place->is_descriptor || !name[0] || name[strspn(name, "0123456789")])
		return false;
	char path[32];
	struct stat named, process;
	snprintf(path, sizeof(path), "/proc/%s", name);
	if (stat(path, &process) < 0 || inspect(place, &named) < 0 ||
	    named.st_dev != process.st_dev || named.st_ino != process.st_ino)
		return false;
	*owner = persona_seen(call->personas, (pid_t)strtol(name, NULL, 10));
	return true;
}

static bool find_owner(const struct call *call, struct owner *owner)
{
	struct place place;
	return locate(call, &place) == 0 && (owner_load(place.path, place.follows, owner) ||
					     find_process_owner(call, &place, owner));
}

/* Most files are root's, and then the caller need not stop a second time. */
static enum course watch_stat(struct call *call)
{
	return find_owner(call, &(struct owner){ 0 }) ? COURSE_WATCH : COURSE_PASS;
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

static enum course change_owner(struct call *call)
{
	const uint64_t *ids = &call->arguments[call->rule->at.data];
	struct owner wanted = { ids[0], ids[1] }, present;
	struct place place = { 0 };
	struct stat st = { 0 };
	int status = locate(call, &place) ?: inspect(&place, &st);
	if (status < 0)
		return call_answer(call, status);

	/* A file of the host's, which the kernel will refuse to change. */
	if (st.st_uid != 0)
		return COURSE_PASS;
	owner_load(place.path, place.follows, &present);
	const struct persona *persona = persona_of(call->personas, call->pid);
	if (!persona_is_privileged(persona) && wanted.uid != PERSONA_UNCHANGED &&
	    wanted.uid != persona->ids[USER_IDS][ID_FILES])
		return call_answer(call, -EPERM);
	wanted.uid = wanted.uid == PERSONA_UNCHANGED ? present.uid : wanted.uid;
	wanted.gid = wanted.gid == PERSONA_UNCHANGED ? present.gid : wanted.gid;
	bool is_same = wanted.uid == present.uid && wanted.gid == present.gid;
	return call_answer(call, is_same ? 0 : owner_save(place.path, place.follows, wanted));
}

static struct owner maker(const struct call *call)
{
	const struct persona *persona = persona_of(call->personas, call->pid);
	return (struct owner){ persona->ids[USER_IDS][ID_FILES],
			       persona->ids[GROUP_IDS][ID_FILES] };
}

static enum course watch_making(struct call *call)
{
	struct owner owner = maker(call);
	if (owner.uid == 0 && owner.gid == 0)
		return COURSE_PASS;
	const struct condition *only = &call->rule->only;
	bool is_unlinked = only->mask && !(call->arguments[only->argument] & O_CREAT);
	struct place place;
	return is_unlinked || (locate(call, &place) == 0 &&
			       inspect(&place, &(struct stat){ 0 }) == -ENOENT)
		       ? COURSE_WATCH
		       : COURSE_PASS;
}

static void mark_file(const struct call *call)
{
	struct place place;
	spell(call->pid, (int)call->result, "", &place);
	owner_save(place.path, true, maker(call));
}

static void mark_folder(const struct call *call)
{
	struct place place;
	if (locate(call, &place) == 0)
		owner_save(place.path, false, maker(call));
}

#define NO NO_ARGUMENT

/* The operands are the folder, the path, the AT_ flags and the data. */
static const struct rule RULES[] = {
	{ SYS_newfstatat, .before = watch_stat, show_owner, .at = { 0, 1, 3, 2 } },
	{ SYS_fstat, .before = watch_stat, show_owner, .at = { 0, NO, NO, 1 } },
	{ SYS_statx, .before = watch_stat, show_owner, .at = { 0, 1, 2, 4 } },
	{ SYS_fchownat, .before = change_owner, .at = { 0, 1, 4, 2 } },
	{ SYS_fchown, .before = change_owner, .at = { 0, NO, NO, 1 } },
	{ SYS_mkdirat, .before = watch_making, mark_folder, .at = { 0, 1, NO } },
	{ SYS_openat, .before = watch_making, mark_file, .at = { 0, 1, NO },
	  .only = { 2, CREATING } },
#if defined(__x86_64__)
	{ SYS_stat, .before = watch_stat, show_owner, .at = { NO, 0, NO, 1 } },
	{ SYS_lstat, .before = watch_stat, show_owner,
	  .at = { NO, 0, NO, 1, .stays_at_link = true } },
	{ SYS_chown, .before = change_owner, .at = { NO, 0, NO, 1 } },
	{ SYS_lchown, .before = change_owner, .at = { NO, 0, NO, 1, .stays_at_link = true } },
	{ SYS_mkdir, .before = watch_making, mark_folder, .at = { NO, 0, NO } },
	{ SYS_open, .before = watch_making, mark_file, .at = { NO, 0, NO },
	  .only = { 1, CREATING } },
	{ SYS_creat, .before = watch_making, mark_file, .at = { NO, 0, NO } },
#endif
};

const struct rules FILE_RULES = { RULES, COUNT_OF(RULES) };
