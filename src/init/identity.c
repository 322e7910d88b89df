#include "init/identity.h"

#include <inttypes.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/fd.h"
#include "init/mounts.h"

#define MAP_TEXT_MAX 128
#define HELPER_STACK_BYTES 8192

struct id_range {
	uint64_t first, outer_first, count;
};

/* The first line of one of our own id maps. Sets *only if there is no other line. */
static struct id_range own_range(const char *file, bool *only)
{
	char text[MAP_TEXT_MAX], *at = text;
	read_small(AT_FDCWD, file, text, sizeof(text));
	struct id_range range;
	range.first = strtoull(at, &at, 10);
	range.outer_first = strtoull(at, &at, 10);
	range.count = strtoull(at, &at, 10);
	*only = at[strspn(at, " \n")] == '\0';
	return range;
}

int identity_choose(struct identity *identity, const struct stat *owner, struct error *err)
{
	uid_t uid = geteuid();
	gid_t gid = getegid();
	if (uid != getuid() || gid != getgid())
		return refuse(err, "hutch must not be installed setuid or setgid");
	*identity = (struct identity){ .uid = uid, .host_uid = uid, .gid = gid, .host_gid = gid };
	if (uid != 0)
		return 0;

	bool only;
	struct id_range range = own_range("/proc/self/uid_map", &only);
	if (only && range.count == 1 && range.outer_first == 0)
		return refuse(err, "this user namespace maps root and no one else, so the command "
				   "can't give up root's rights. Run hutch outside it");
	/* Root by name alone, as under `unshare -r`, is an ordinary user. */
	if (only && range.count == 1) {
		identity->uid = identity->gid = IDENTITY_STAND_IN_ID;
		return 0;
	}

	bool has_user = owner && owner->st_uid != 0, has_group = has_user && owner->st_gid != 0;
	*identity = (struct identity){
		.by_root = true,
		.uid = has_user ? owner->st_uid : IDENTITY_STAND_IN_ID,
		.host_uid = has_user ? owner->st_uid : IDENTITY_UNUSED_ID,
		.gid = has_group ? owner->st_gid : IDENTITY_STAND_IN_ID,
		.host_gid = has_group ? owner->st_gid : IDENTITY_UNUSED_ID,
	};
	return 0;
}

int identity_open_process(pid_t pid)
{
	char path[32] = "/proc/self";
	if (pid > 0)
		snprintf(path, sizeof(path), "/proc/%d", pid);
	return open_trusted(AT_FDCWD, path, O_PATH | O_DIRECTORY);
}

int identity_map(const struct identity *identity, pid_t pid, struct error *err)
{
	if (identity->ids.has_range)
		return ids_map(&identity->ids, pid, identity->uid, identity->host_uid,
			       identity->gid, identity->host_gid, err);
	AUTO_CLOSE int fd = identity_open_process(pid);
	int status = fd < 0 ? fd : 0;
	if (status == 0 && !identity->by_root)
		status = write_setting(fd, "setgroups", "deny");
	if (status == 0)
		status = write_setting(fd, "uid_map", "%u %u 1", identity->uid, identity->host_uid);
	if (status == 0)
		status = write_setting(fd, "gid_map", "%u %u 1", identity->gid, identity->host_gid);
	return status < 0 ? fail(err, status, "map the user's ids into the sandbox") : 0;
}

int identity_assume(const struct identity *identity, struct error *err)
{
	/* The C library's wrappers would signal threads that this process doesn't have. */
	if (identity->by_root &&
	    (syscall(SYS_setgroups, 0, NULL) < 0 ||
	     syscall(SYS_setresgid, identity->gid, identity->gid, identity->gid) < 0 ||
	     syscall(SYS_setresuid, identity->uid, identity->uid, identity->uid) < 0))
		return fail(err, -errno, "give up root's ids");
	return 0;
}

/*
 * Swaps two ids and keeps all others. The kernel refuses to change a file with an unmapped owner or
 * group, so a map of one id would lock the command out of files with a second group.
 */
static int write_swap(int process_fd, const char *name, const char *own_map, uint64_t a, uint64_t b)
{
	bool only;
	struct id_range all = own_range(own_map, &only);
	uint64_t low = min_u64(a, b), high = max_u64(a, b);
	if (all.first != 0 || high >= all.count)
		return write_setting(process_fd, name, "%" PRIu64 " %" PRIu64 " 1", a, b);

	const struct id_range ranges[] = {
		{ 0, 0, low },
		{ low, high, 1 },
		{ low + 1, low + 1, excess(high, low + 1) },
		{ high, low, high != low },
		{ high + 1, high + 1, all.count - high - 1 },
	};
	AUTO_TEXT struct text map = { 0 };
	for (size_t i = 0; i < COUNT_OF(ranges); i++)
		if (ranges[i].count > 0)
			text_printf(&map, "%" PRIu64 " %" PRIu64 " %" PRIu64 "\n", ranges[i].first,
				    ranges[i].outer_first, ranges[i].count);
	return map.failed ? -ENOMEM : write_setting(process_fd, name, "%s", text_string(&map));
}

/* It runs on a borrowed stack, which a sanitizer must not mark. */
__attribute__((no_sanitize("address", "undefined"))) static int exit_at_once(void *unused)
{
	(void)unused;
	return 0;
}

/* A user namespace in which the share's owner is the command. Its one process is a zombie. */
static int open_owner_map(const struct identity *identity, const struct step *share)
{
	_Alignas(16) char stack[HELPER_STACK_BYTES];
	pid_t pid = clone(exit_at_once, stack + sizeof(stack),
			  CLONE_NEWUSER | CLONE_VM | CLONE_FILES | CLONE_VFORK, NULL);
	if (pid < 0)
		return -errno;

	AUTO_CLOSE int fd = identity_open_process(pid);
	int status = fd < 0 ? fd : 0;
	if (status == 0)
		status = write_swap(fd, "uid_map", "/proc/self/uid_map", share->uid,
				    identity->host_uid);
	if (status == 0)
		status = write_swap(fd, "gid_map", "/proc/self/gid_map", share->gid,
				    identity->host_gid);
	if (status == 0)
		status = open_trusted(fd, "ns/user", O_RDONLY);
	waitpid(pid, NULL, __WALL);
	return status;
}

int identity_clone_share(const struct identity *identity, const struct step *share,
			 struct owner_map *map, struct error *err)
{
	AUTO_CLOSE int tree_fd = mount_clone_share(share, err);
	if (tree_fd < 0 || !share->as_owner ||
	    (share->uid == identity->host_uid && share->gid == identity->host_gid))
		return take_fd(&tree_fd);

	if (map->fd < 0 || map->uid != share->uid || map->gid != share->gid) {
		close_fd(&map->fd);
		*map = (struct owner_map){ open_owner_map(identity, share), share->uid,
					   share->gid };
	}
	if (map->fd < 0)
		return fail_namespace(err, map->fd, "create a user namespace");

	/* Unmapped, a read-only share still offers what anyone may read. */
	int status = mount_map_owners(tree_fd, map->fd);
	if (status < 0 && share->is_socket && share->uid != identity->host_uid)
		return refuse(
			err,
			"cannot let the command use %s without root's rights: that needs an "
			"id-mapped mount, which is refused there (%s). Run hutch as the socket's owner",
			share->source, error_reason(status));
	if (status == 0 || !share->writable || share->uid == identity->host_uid)
		return take_fd(&tree_fd);
	return refuse(
		err,
		"cannot let the command write %s without root's rights: that needs an id-mapped "
		"mount, which is refused there (%s). Give the folder to an ordinary user (chown "
		"-R), or move it to ext4, XFS or Btrfs",
		share->source, error_reason(status));
}
