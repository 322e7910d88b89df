#include "init/cover.h"

#include <limits.h>
#include <stdio.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/path.h"
#include "init/mounts.h"

#define PIN_POINTS "pin-points" /* in the scratch tmpfs */
#define PIN_NAME_BYTES 80

/* Each pair is a file and a folder. */
static const char *const BLANK[] = { "blank", "blank.d" };
static const char *const DENIED[] = { "denied", "denied.d" };

static int make_pair(int scratch_fd, const char *const pair[2], mode_t mode)
{
	if (mknodat(scratch_fd, pair[0], S_IFREG | (mode & 0444), 0) < 0 ||
	    mkdirat(scratch_fd, pair[1], mode) < 0)
		return -errno;
	return 0;
}

int cover_prepare_scratch(int scratch_fd, struct error *err)
{
	int status = make_pair(scratch_fd, BLANK, 0555);
	if (status == 0)
		status = make_pair(scratch_fd, DENIED, 0);
	return status < 0 ? fail(err, status, "prepare the covers") : 0;
}

static int lay(int dir_fd, const char *name, int target_fd, const char *target_name)
{
	AUTO_CLOSE int tree_fd = mount_clone(dir_fd, name, MOUNT_READ_ONLY);
	return tree_fd < 0 ? tree_fd : mount_attach(tree_fd, target_fd, target_name);
}

/*
 * The kernel won't rename or remove a name that is a mount point anywhere in the caller's mount
 * namespace. So we make it one out of sight, at `name`. A mount in the view itself would do too,
 * but then renames into and out of the folder would fail with EXDEV.
 */
static int pin_at(int scratch_fd, int dir_fd, const char *name, int target_fd, bool is_dir)
{
	return lay(target_fd, "", dir_fd, name) ?: lay(scratch_fd, DENIED[is_dir], dir_fd, name);
}

/* A link, unlike a mounted file, lets a program lock and replace the file that it names. */
static int redirect(int scratch_fd, int target_fd, const char *destination)
{
	char name[NAME_MAX];
	snprintf(name, sizeof(name), "link.%s", path_name(destination));
	struct stat st;
	if (stat_exact(scratch_fd, name, &st) < 0 && symlinkat(destination, scratch_fd, name) < 0)
		return -errno;
	return lay(scratch_fd, name, target_fd, "");
}

/* A mount keeps its file, so the name is free again at once. */
int cover_with_text(int scratch_fd, int target_fd, const char *text)
{
	struct stat st;
	mode_t mode = fstat(target_fd, &st) == 0 && (st.st_mode & S_IXUSR) ? 0555 : 0444;
	AUTO_CLOSE int fd = create_exact(scratch_fd, "text", O_WRONLY | O_EXCL, mode);
	int status = fd < 0 ? fd : write_all(fd, text, strlen(text));
	close_fd(&fd);
	status = status ?: lay(scratch_fd, "text", target_fd, "");
	unlinkat(scratch_fd, "text", 0);
	return status;
}

int cover_with_blank_folder(int scratch_fd, int dir_fd, const char *name)
{
	return lay(scratch_fd, BLANK[true], dir_fd, name);
}

static int apply_to(int scratch_fd, int target_fd, const struct step *step)
{
	struct statx st;
	if (statx(target_fd, "", AT_EMPTY_PATH, STATX_TYPE, &st) < 0)
		return -errno;

	/* Covering a link would leave what it names in the open. One that is a mount is a cover of
	 * ours, which has moved with its file. */
	if (S_ISLNK(st.stx_mode))
		return st.stx_attributes & STATX_ATTR_MOUNT_ROOT ? 0 : -ELOOP;
	if (step->kind == STEP_PROTECT)
		return lay(target_fd, "", target_fd, "");
	if (step->kind == STEP_REDIRECT)
		return redirect(scratch_fd, target_fd, step->text);
	if (step->text && !S_ISDIR(st.stx_mode))
		return cover_with_text(scratch_fd, target_fd, step->text);
	return lay(scratch_fd, (step->kind == STEP_BLANK ? BLANK : DENIED)[S_ISDIR(st.stx_mode)],
		   target_fd, "");
}

int cover_open_pin_points(int scratch_fd)
{
	struct statx st;
	if ((mkdirat(scratch_fd, PIN_POINTS, 0700) < 0 && errno != EEXIST) ||
	    statx(scratch_fd, PIN_POINTS, 0, 0, &st) < 0)
		return -errno;
	if (st.stx_attributes & STATX_ATTR_MOUNT_ROOT)
		return open_exact(scratch_fd, PIN_POINTS, O_PATH);
	AUTO_CLOSE int fd = mount_create("tmpfs", NULL, MOUNT_WRITABLE);
	if (fd < 0)
		return fd;
	return mount_attach(fd, scratch_fd, PIN_POINTS) ?: mount_make_shared(fd) ?: take_fd(&fd);
}

/* File systems reuse inode numbers at once. */
static void name_pin(char name[static PIN_NAME_BYTES], const struct statx *st, unsigned attempt)
{
	snprintf(name, PIN_NAME_BYTES, PIN_POINTS "/%llx.%llx.%x.%u", st->stx_ino,
		 st->stx_btime.tv_sec, st->stx_btime.tv_nsec, attempt);
}

bool cover_has_pinned(int scratch_fd, const struct statx *st)
{
	char name[PIN_NAME_BYTES];
	name_pin(name, st, 0);
	return faccessat(scratch_fd, name, F_OK, AT_SYMLINK_NOFOLLOW) == 0;
}

/* Each has a mount point of its own. In a stack, a file that the host replaces would take the pins
 * above its own along. */
int cover_pin(int scratch_fd, int target_fd)
{
	struct statx st;
	AUTO_CLOSE int points_fd = cover_open_pin_points(scratch_fd);
	if (points_fd < 0 || statx(target_fd, "", AT_EMPTY_PATH, COVER_PIN_STATX, &st) < 0)
		return points_fd < 0 ? points_fd : -errno;
	bool is_dir = S_ISDIR(st.stx_mode);
	for (unsigned attempt = 0;; attempt++) {
		char path[PIN_NAME_BYTES];
		name_pin(path, &st, attempt);
		const char *name = path_name(path);
		if ((is_dir ? mkdirat(points_fd, name, 0) : mknodat(points_fd, name, S_IFREG, 0)) ==
		    0)
			return pin_at(scratch_fd, points_fd, name, target_fd, is_dir);
		if (errno != EEXIST)
			return -errno;
	}
}

int cover_apply(int scratch_fd, int root_fd, const struct layout *layout, size_t index,
		struct error *err)
{
	const struct step *step = &layout->steps[index];
	AUTO_CLOSE int target_fd = open_exact(root_fd, step->path + 1, O_PATH | O_NOFOLLOW);
	int status = target_fd < 0 ? target_fd : 0;
	if (status == 0 && (step->kind == STEP_PIN || layout->is_nested))
		status = cover_pin(scratch_fd, target_fd);
	if (status == 0 && step->kind != STEP_PIN)
		status = apply_to(scratch_fd, target_fd, step);
	if (status == -ELOOP)
		return refuse(err, "cannot cover %s: it has been replaced by a link", step->source);
	if (status < 0 && !(status == -ENOENT && target_fd < 0) && status != -ENOTDIR)
		return fail(err, status, "cover %s", step->source);
	return 0;
}

int cover_lift_all(int scratch_fd, int root_fd, const struct layout *layout, struct error *err)
{
	if (fchdir(scratch_fd) < 0)
		return fail(err, -errno, "renew the covers");
	umount2(PIN_POINTS, MNT_DETACH);
	if (fchdir(root_fd) < 0)
		return fail(err, -errno, "renew the covers");
	for (const struct step *step = layout->steps + layout->count; step-- > layout->steps;)
		if (step->kind > STEP_PIN &&
		    stat_exact(root_fd, step->path + 1, &(struct stat){ 0 }) == 0)
			umount2(step->path + 1, MNT_DETACH | UMOUNT_NOFOLLOW);
	return 0;
}
