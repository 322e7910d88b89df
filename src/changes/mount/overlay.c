#include "changes/mount/overlay.h"

#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/helper.h"
#include "init/mounts.h"
#include "store/sealed.h"

#define MAP_WAIT_MS 5000

struct job {
	const struct overlay *overlay;
	int mapped_fd; /* for root: the share, with its owner mapped to the command; else -1 */
	int *context_fd;
	bool is_in_place; /* it runs in the supervisor, and makes no namespace */
};

struct fd_path {
	char text[32];
};

/* A path in an option would need its commas and colons escaped. */
static struct fd_path path_of(int fd)
{
	struct fd_path path;
	snprintf(path.text, sizeof(path.text), "/proc/self/fd/%d", fd);
	return path;
}

/* Before Linux 6.15, overlayfs takes its layers only from the caller's own mount namespace. */
static bool takes_detached_layers(void)
{
	struct utsname host;
	return uname(&host) == 0 && strverscmp(host.release, "6.15") >= 0;
}

static int open_lower(const struct job *job)
{
	const char *source = job->overlay->share->source;
	if (job->mapped_fd < 0)
		return open_exact(AT_FDCWD, source, O_PATH | O_DIRECTORY);
	if (job->is_in_place)
		return open_trusted(job->mapped_fd, ".", O_PATH);
	if (mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0)
		return -errno;
	return mount_attach(job->mapped_fd, AT_FDCWD, source)
		       ?: open_trusted(job->mapped_fd, ".", O_PATH);
}

/*
 * An option's value has room for 255 bytes, so the lowers of a stack are named by their numbers
 * alone, from /proc/self/fd. A kept folder has no host's beneath it.
 */
static int open_lowers(const struct job *job, int *fds, char *list, int *here_fd)
{
	const struct step *share = job->overlay->share;
	size_t sealed = step_count_sealed(share), count = sealed + (share->kind != STEP_KEPT);
	for (size_t i = 0; i < count; i++) {
		fds[i] = i < sealed ? open_exact(AT_FDCWD, share->sealed[i], O_PATH | O_DIRECTORY)
				    : open_lower(job);
		if (fds[i] < 0)
			return fds[i];
		list += sprintf(list, "%s%s%d", i > 0 ? ":" : "", sealed ? "" : "/proc/self/fd/",
				fds[i]);
	}
	if (sealed > 0 && (*here_fd = open_trusted(AT_FDCWD, ".", O_PATH)) < 0)
		return *here_fd;
	return sealed > 0 && chdir("/proc/self/fd") < 0 ? -errno : 0;
}

/* Init maps its own ids, and may not have come that far. */
static int join_user_namespace(int init_pidfd)
{
	if (setns(init_pidfd, CLONE_NEWUSER) < 0)
		return -1;
	char map[2];
	for (int waited = 0; waited < MAP_WAIT_MS &&
			     read_small(AT_FDCWD, "/proc/self/gid_map", map, sizeof(map)) == 0;
	     waited++)
		clock_sleep_ms(1);
	return 0;
}

/* Root mounts it as an ordinary user must, with "userxattr", so that layers have one format. */
static int mount_in_private(void *argument, struct error *err)
{
	const struct job *job = argument;
	const struct overlay *overlay = job->overlay;
	if ((!overlay->identity->by_root && join_user_namespace(overlay->init_pidfd) < 0) ||
	    (!job->is_in_place && unshare(CLONE_NEWNS) < 0))
		return fail_namespace(err, -errno, "create a mount namespace");
	AUTO_CLOSE int upper_fd = open_exact(AT_FDCWD, overlay->upper, O_PATH | O_DIRECTORY);
	if (!overlay->work) {
		int tree_fd = upper_fd < 0 ? upper_fd : mount_clone(upper_fd, "", MOUNT_WRITABLE);
		return tree_fd < 0 ? fail(err, tree_fd, "mount %s", overlay->upper) : tree_fd;
	}

	AUTO_CLOSE int work_fd =
		upper_fd < 0 ? upper_fd : open_exact(AT_FDCWD, overlay->work, O_PATH);
	int lower_fds[SEALED_MAX + 1];
	char lowers[COUNT_OF(lower_fds) * sizeof(":2147483647")];
	memset(lower_fds, -1, sizeof(lower_fds));
	AUTO_CLOSE int here_fd = -1;
	int status = work_fd < 0 ? work_fd : open_lowers(job, lower_fds, lowers, &here_fd);
	struct fd_path upper = path_of(upper_fd), work = path_of(work_fd);
	/* clang-format off */
	const char *const options[] = {
		"source", "hutch", "lowerdir", lowers, "upperdir", upper.text, "workdir", work.text,
		"index", "off", "userxattr", NULL, overlay->is_volatile ? "volatile" : NULL, NULL, NULL,
	};
	/* clang-format on */
	AUTO_CLOSE int tree_fd = status ?: mount_create("overlay", options, MOUNT_WRITABLE);
	for (size_t i = 0; i < COUNT_OF(lower_fds); i++)
		close_fd(&lower_fds[i]);
	if (here_fd >= 0 && fchdir(here_fd) < 0)
		return fail(err, -errno, "return to the current folder");
	if (tree_fd < 0)
		return fail(err, tree_fd, "mount an overlay");
	*job->context_fd =
		(int)syscall(SYS_fspick, tree_fd, "", FSPICK_CLOEXEC | FSPICK_EMPTY_PATH);
	return *job->context_fd < 0 ? fail(err, -errno, "open the overlay") : take_fd(&tree_fd);
}

int overlay_mount(const struct overlay *overlay, int *context_fd, struct error *err)
{
	const struct identity *identity = overlay->identity;
	const struct step *share = overlay->share;
	bool needs_map = identity->by_root && overlay->work && share->kind != STEP_KEPT &&
			 (share->uid != identity->host_uid || share->gid != identity->host_gid);
	struct owner_map map = { .fd = -1 };
	AUTO_CLOSE int mapped_fd =
		needs_map ? identity_clone_share(identity, share, &map, err) : -1;
	close_fd(&map.fd);
	if (needs_map && mapped_fd < 0)
		return mapped_fd;

	struct job job = { overlay, mapped_fd, context_fd,
			   identity->by_root && (!needs_map || takes_detached_layers()) };
	int tree_fd = job.is_in_place ? mount_in_private(&job, err) : -1;
	if (tree_fd >= 0 || (identity->by_root && !needs_map))
		return tree_fd;
	job.is_in_place = false;
	return helper_run((struct helper){ mount_in_private, &job, .is_vfork = true }, err);
}

/* The kernel drops a file system's unused dentries whenever it is reconfigured. */
int overlay_drop_cache(int context_fd)
{
	return syscall(SYS_fsconfig, context_fd, FSCONFIG_CMD_RECONFIGURE, NULL, NULL, 0) < 0
		       ? -errno
		       : 0;
}

struct release {
	const int *context_fds;
	size_t count;
	int wait_fd, watch_fd;
};

/* Leaves an orphan that holds nothing but the handles, until the pipe is closed. */
static int hold_in_background(void *argument, struct error *err)
{
	const struct release *release = argument;
	int kept[OVERLAY_RELEASED_MAX + 2] = { release->wait_fd, release->watch_fd };
	memcpy(kept + 2, release->context_fds, release->count * sizeof(int));
	if (unshare(CLONE_FILES) < 0 || close_others(kept, release->count + 2) < 0 ||
	    chdir("/") < 0)
		return fail(err, -errno, "release an overlay");
	for (int fd = 0; fd <= STDERR_FILENO; fd++)
		close(fd);
	prctl(PR_SET_NAME, "layer-sync", 0, 0, 0);
	if (syscall(SYS_clone, SIGCHLD, NULL, NULL, NULL, NULL) == 0)
		_exit(read(release->wait_fd, &(char){ 0 }, 1) < 0);
	return 0;
}

void overlay_release(int *context_fds, size_t count, int *watch_fd)
{
	int ends[2] = { -1, -1 };
	if (context_fds[0] >= 0 && count <= OVERLAY_RELEASED_MAX && pipe2(ends, O_CLOEXEC) == 0)
		helper_run((struct helper){ hold_in_background,
					    &(struct release){ context_fds, count, ends[0],
							       *watch_fd },
					    .is_vfork = true },
			   &(struct error){ 0 });
	for (size_t i = 0; i < count; i++)
		close_fd(&context_fds[i]);
	close_fd(watch_fd);
	close_fd(&ends[0]);
	close_fd(&ends[1]);
}
