#include "confine/root.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/path.h"
#include "confine/cover.h"
#include "confine/mounts.h"

/* An inode takes kernel memory that the size of a tmpfs doesn't count. */
#define BYTES_PER_INODE (4 * KIB)
#define SPARE_INODES 4096

/* What tells of the host's kernel, keys and hardware. */
static const char *const PROC_MASKS[] = {
	"kcore",      "kallsyms",    "keys",          "key-users", "sysrq-trigger",
	"timer_list", "sched_debug", "latency_stats", "cmdline",   "interrupts",
	"acpi",       "scsi",        "asound",
};

/* Steps are sorted, so most have the same parent folder as the one before. */
struct parent {
	int fd;
	char path[PATH_MAX];
};

static int make_stage(const struct layout *layout)
{
	char size[24], inodes[24];
	snprintf(size, sizeof(size), "%" PRIu64, layout->temp_bytes);
	snprintf(inodes, sizeof(inodes), "%" PRIu64,
		 layout->temp_bytes ? layout->temp_bytes / BYTES_PER_INODE + SPARE_INODES : 0);
	const char *const options[] = { "source", "hutch", "size", size, "nr_inodes",
					inodes,   "mode",  "0700", NULL };
	AUTO_CLOSE int stage_fd = mount_create("tmpfs", options, MOUNT_WRITABLE);
	if (stage_fd < 0)
		return stage_fd;

	/* On top of "/" it hides nothing: a lookup starts from the mount that lies under it. */
	int status = mount_attach(stage_fd, AT_FDCWD, "/");
	return status < 0 ? status : take_fd(&stage_fd);
}

/* Opens a folder of the new root, and makes what is missing of it if `create` is set. */
static int open_folder(int root_fd, char *path, bool create)
{
	int fd = open_exact(root_fd, path[0] ? path : ".", O_PATH | O_DIRECTORY);
	if (fd != -ENOENT || !create)
		return fd;

	char *slash = strrchr(path, '/');
	if (slash)
		*slash = '\0';
	AUTO_CLOSE int parent_fd = open_folder(root_fd, slash ? path : (char[]){ "" }, true);
	if (slash)
		*slash = '/';
	if (parent_fd < 0)
		return parent_fd;

	const char *name = slash ? slash + 1 : path;
	return mkdirat(parent_fd, name, 0755) < 0
		       ? -errno
		       : open_exact(parent_fd, name, O_PATH | O_DIRECTORY);
}

static int open_parent(const struct root *root, const struct step *step, struct parent *parent)
{
	const char *path = step->path + 1;
	size_t size = excess((size_t)(path_name(step->path) - path), 1);
	if (size >= sizeof(parent->path))
		return -ENAMETOOLONG;
	if (parent->fd >= 0 && strncmp(parent->path, path, size) == 0 && !parent->path[size])
		return 0;

	close_fd(&parent->fd);
	memcpy(parent->path, path, size);
	parent->path[size] = '\0';
	parent->fd = open_folder(root->root_fd, parent->path, !step->in_host);
	return parent->fd < 0 ? parent->fd : 0;
}

static int make_node(int parent_fd, const struct step *step)
{
	const char *name = path_name(step->path);
	if (step->kind == STEP_LINK)
		return symlinkat(step->text, parent_fd, name) < 0 ? -errno : 0;
	if (step->kind == STEP_FILE) {
		AUTO_CLOSE int fd = create_exact(parent_fd, name, O_WRONLY | O_EXCL, 0644);
		return fd < 0 ? fd : write_all(fd, step->text, strlen(step->text));
	}
	int status = step->is_dir ? mkdirat(parent_fd, name, 0755)
				  : mknodat(parent_fd, name, S_IFREG | 0444, 0);
	return status < 0 && errno != EEXIST ? -errno : 0;
}

static int make_private(const struct root *root, const struct step *step)
{
	bool is_temp = after_prefix(step->source, "tmp");
	mode_t mode = is_temp ? 01777 : same(step->source, "home") ? 0700 : 0755;
	if (mkdirat(root->stage_fd, step->source, mode) < 0)
		return -errno;
	return mount_clone(root->stage_fd, step->source, MOUNT_WRITABLE);
}

/* Returns the detached mount that a step puts in place. */
static int make_tree(const struct root *root, const struct step *step, struct error *err)
{
	static const char *const PROC_OPTIONS[] = { "source", "proc", NULL };
	static const char *const PTY_OPTIONS[] = { "source", "devpts", "ptmxmode", "0666", "mode",
						   "0620",   "max",    "256",      NULL };
	int tree_fd;
	switch (step->kind) {
	case STEP_PROC:
		tree_fd = mount_create("proc", PROC_OPTIONS, MOUNT_WRITABLE | MOUNT_ATTR_NOEXEC);
		break;
	case STEP_PTYS:
		tree_fd =
			mount_create("devpts", PTY_OPTIONS, MOUNT_ATTR_NOSUID | MOUNT_ATTR_NOEXEC);
		break;
	case STEP_SEALED:
	case STEP_PRIVATE:
		tree_fd = make_private(root, step);
		break;
	default:
		return step->tree_fd >= 0 ? step->tree_fd : mount_clone_share(step, err);
	}
	return tree_fd < 0 ? fail(err, tree_fd, "mount %s", step->path) : tree_fd;
}

static int mask_proc(const struct root *root, int proc_fd)
{
	for (size_t i = 0; i < COUNT_OF(PROC_MASKS); i++) {
		AUTO_CLOSE int fd = open_exact(proc_fd, PROC_MASKS[i], O_PATH);
		int status = fd < 0 ? fd : cover_with_blank(root->stage_fd, fd);
		if (status < 0 && fd != -ENOENT)
			return status;
	}
	AUTO_CLOSE int settings_fd = mount_clone(proc_fd, "sys", MOUNT_READ_ONLY);
	return settings_fd < 0 ? settings_fd : mount_attach(settings_fd, proc_fd, "sys");
}

static int seal_later(struct root *root, int *tree_fd)
{
	if (root->sealed_count >= ROOT_SEALED_MAX)
		return -EMFILE;
	root->sealed_fds[root->sealed_count++] = take_fd(tree_fd);
	return 0;
}

static int place(struct root *root, const struct step *step, struct parent *parent,
		 struct error *err)
{
	int status = open_parent(root, step, parent);
	if (status == 0 && !step->in_host)
		status = make_node(parent->fd, step);
	if (status < 0)
		return fail(err, status, "make %s in the sandbox", step->path);
	if (step->kind == STEP_FOLDER || step->kind == STEP_FILE || step->kind == STEP_LINK)
		return 0;

	AUTO_CLOSE int tree_fd = make_tree(root, step, err);
	if (tree_fd < 0)
		return tree_fd;
	status = mount_attach(tree_fd, parent->fd, path_name(step->path));
	if (status == 0 && step->kind == STEP_PROC)
		status = mask_proc(root, tree_fd);
	if (status == 0 && step->kind == STEP_SEALED)
		status = seal_later(root, &tree_fd);
	return status < 0 ? fail(err, status, "mount %s", step->path) : 0;
}

static int place_base(struct root *root, const struct layout *layout, struct error *err)
{
	if (mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0)
		return fail(err, -errno, "part the sandbox's mounts from the host's");

	/* The host's "/" must be cloned before the stage lies on it. */
	const struct step *base = &layout->steps[0];
	if (base->kind == STEP_SHARE && (root->root_fd = make_tree(root, base, err)) < 0)
		return root->root_fd;
	root->stage_fd = make_stage(layout);
	if (root->stage_fd < 0)
		return fail(err, root->stage_fd, "mount the sandbox's private space");
	if (base->kind != STEP_SHARE && (root->root_fd = make_tree(root, base, err)) < 0)
		return root->root_fd;

	int status = mkdirat(root->stage_fd, "view", 0755) < 0
			     ? -errno
			     : mount_attach(root->root_fd, root->stage_fd, "view");
	if (status == 0 && base->kind == STEP_SEALED)
		root->sealed_fds[root->sealed_count++] = root->root_fd;
	return status < 0 ? fail(err, status, "mount the sandbox's root")
			  : cover_prepare_stage(root->stage_fd, err);
}

int root_build(struct root *root, const struct layout *layout, struct error *err)
{
	*root = (struct root){ .stage_fd = -1, .root_fd = -1 };
	mode_t mask = umask(0);
	struct parent parent = { .fd = -1 };
	int status = place_base(root, layout, err);
	for (size_t i = 1; status == 0 && i < layout->count; i++) {
		if (step_is_cover(&layout->steps[i]))
			status = cover_apply(root->stage_fd, root->root_fd, layout, i, err);
		else
			status = place(root, &layout->steps[i], &parent, err);
	}
	close_fd(&parent.fd);
	umask(mask);
	return status;
}

int root_show_cgroup(const struct root *root, const char *hierarchy, struct error *err)
{
	char path[NAME_MAX], names[NAME_MAX];
	snprintf(path, sizeof(path), "sys/fs/cgroup%s%s", hierarchy[0] ? "/" : "", hierarchy);
	snprintf(names, sizeof(names), "%s", hierarchy);

	const char *options[16] = { "source", "cgroup" };
	char *rest = NULL;
	size_t count = 2;
	for (char *name = strtok_r(names, ",", &rest); name && count + 2 < COUNT_OF(options);
	     name = strtok_r(NULL, ",", &rest), count += 2)
		options[count] = name;

	AUTO_CLOSE int folder_fd = open_folder(root->root_fd, path, true);
	AUTO_CLOSE int tree_fd = mount_create(hierarchy[0] ? "cgroup" : "cgroup2", options,
					      MOUNT_READ_ONLY | MOUNT_ATTR_NOEXEC);
	int status = folder_fd < 0 ? folder_fd
		     : tree_fd < 0 ? tree_fd
				   : mount_attach(tree_fd, folder_fd, "");
	return status < 0 ? fail(err, status, "mount /%s", path) : 0;
}

int root_enter(struct root *root, struct error *err)
{
	for (size_t i = 0; i < root->sealed_count; i++) {
		int status = mount_seal(root->sealed_fds[i]);
		if (status < 0)
			return fail(err, status, "make the sandbox's root read-only");
	}

	/* The stage becomes the namespace's root, and the view then moves on top of it. */
	if (fchdir(root->stage_fd) < 0 || syscall(SYS_pivot_root, ".", ".") < 0 ||
	    umount2(".", MNT_DETACH) < 0)
		return fail(err, -errno, "leave the host's root");
	int status = mount_attach(root->root_fd, root->stage_fd, "");
	if (status == 0 && (fchdir(root->root_fd) < 0 || chroot(".") < 0))
		status = -errno;
	return status < 0 ? fail(err, status, "enter the sandbox's root") : 0;
}
