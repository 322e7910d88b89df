#include "init/root.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/path.h"
#include "init/cache.h"
#include "init/cover.h"
#include "init/engine.h"
#include "init/mounts.h"
#include "init/nodes.h"
#include "init/stack.h"
#include "init/underlay.h"

/* An inode takes kernel memory that the size of a tmpfs doesn't count. */
#define BYTES_PER_INODE (4 * KIB)
#define SPARE_INODES 4096

/* What tells of the host's kernel, keys and hardware. */
static const char *const PROC_MASKS[] = {
	"kcore",      "kallsyms",    "keys",          "key-users", "sysrq-trigger",
	"timer_list", "sched_debug", "latency_stats", "cmdline",   "interrupts",
	"acpi",       "scsi",        "asound",
};

/* The root is built here, in the scratch tmpfs, which is the current folder meanwhile. */
static const char *site(const struct root *root)
{
	return root->is_engine_root ? "engine-site" : "view";
}

static int make_scratch(const struct layout *layout)
{
	char size[24], inodes[24];
	snprintf(size, sizeof(size), "%" PRIu64, layout->temp_bytes);
	snprintf(inodes, sizeof(inodes), "%" PRIu64,
		 layout->temp_bytes ? layout->temp_bytes / BYTES_PER_INODE + SPARE_INODES : 0);
	const char *const options[] = { "source", "hutch", "size", size, "nr_inodes",
					inodes,   "mode",  "0700", NULL };
	AUTO_CLOSE int scratch_fd = mount_create("tmpfs", options, MOUNT_WRITABLE);
	if (scratch_fd < 0)
		return scratch_fd;

	/* On top of "/" it hides nothing: a lookup starts from the mount that lies under it. */
	int status = mount_attach(scratch_fd, AT_FDCWD, "/");
	if (status == 0 && fchdir(scratch_fd) < 0)
		return -errno;
	return status < 0 ? status : take_fd(&scratch_fd);
}

static int make_private(const struct step *step)
{
	bool is_temp = after_prefix(step->source, "tmp");
	mode_t mode = same(step->source, "home") ? 0700 : 0755;
	if (is_temp)
		mode = 01777;
	return mkdir(step->source, mode) < 0 && errno != EEXIST ? -errno : 0;
}

/* It lies over what a kept folder has there, which stays as it is. */
static int make_file(const struct root *root, const struct step *step, size_t index)
{
	char name[32];
	snprintf(name, sizeof(name), "file.%zu", index);
	return nodes_make(name, step) ?: mount_clone(root->scratch_fd, name, MOUNT_READ_ONLY);
}

/* Returns the detached mount that a step puts in place. */
static int make_tree(const struct root *root, const struct layout *layout, const struct step *step,
		     struct error *err)
{
	static const char *const PROC_OPTIONS[] = { "source", "proc", NULL };
	static const char *const PTY_OPTIONS[] = { "source", "devpts", "ptmxmode", "0666", "mode",
						   "0620",   "max",    "256",      NULL };
	int tree_fd;
	switch (step->kind) {
	case STEP_FILE:
		tree_fd = make_file(root, step, (size_t)(step - layout->steps));
		break;
	case STEP_STACK:
		return stack_mount(root, layout, (size_t)(step - layout->steps), err);
	case STEP_PROC:
		tree_fd = mount_create("proc", PROC_OPTIONS, MOUNT_WRITABLE | MOUNT_ATTR_NOEXEC);
		break;
	case STEP_PTYS:
		tree_fd =
			mount_create("devpts", PTY_OPTIONS, MOUNT_ATTR_NOSUID | MOUNT_ATTR_NOEXEC);
		break;
	case STEP_SEALED:
	case STEP_PRIVATE:
		tree_fd = make_private(step);
		if (tree_fd == 0)
			tree_fd =
				mount_clone(root->scratch_fd, step->source, mount_attributes(step));
		break;
	default:
		if (step_is_cache(step))
			return cache_mount(root, step, layout->is_lasting, err);
		return step_is_mounted_for_init(step, root->identity->by_root)
			       ? root->take_share(root->context, err)
			       : mount_clone_share(step, err);
	}
	return tree_fd < 0 ? fail(err, tree_fd, "mount %s", step->path) : tree_fd;
}

static int mask_proc(const struct root *root, int proc_fd)
{
	if (fchdir(proc_fd) < 0)
		return -errno;
	int status = mount_bind("sys", "sys", MOUNT_READ_ONLY);
	for (size_t i = 0; status == 0 && i < COUNT_OF(PROC_MASKS); i++) {
		status = mount_bind("/dev/null", PROC_MASKS[i], 0);
		if (status == -ENOTDIR)
			status = cover_with_blank_folder(root->scratch_fd, proc_fd, PROC_MASKS[i]);
		status = status == -ENOENT ? 0 : status;
	}
	return fchdir(root->scratch_fd) < 0 ? -errno : status;
}

/* Process ids begin anew at each start. Programs tell by this that a lock or a pid file is stale.
 */
static int renew_boot_id(const struct root *root, int proc_fd)
{
	char id[40];
	int size = read_small(proc_fd, "sys/kernel/random/uuid", id, sizeof(id));
	AUTO_CLOSE int fd =
		size < 0 ? size : open_exact(proc_fd, "sys/kernel/random/boot_id", O_PATH);
	return fd < 0 ? fd : cover_with_text(root->scratch_fd, fd, id);
}

static int place_by_descriptor(struct root *root, const struct layout *layout,
			       const struct step *step, struct error *err)
{
	AUTO_CLOSE int tree_fd = make_tree(root, layout, step, err);
	if (tree_fd < 0)
		return tree_fd;
	AUTO_CLOSE int target_fd = open_exact(root->root_fd, step->path + 1, O_PATH);
	if (target_fd == -ENOENT && step->in_host && layout->steps[step->outer].is_layered)
		return refuse(
			err, "cannot mount %s: %s", step->path,
			step->is_socket
				? "a copy of the workspace has no sockets. Give it a DEST outside, as in --socket PATH:/run/NAME"
				: "an earlier command has removed it from the --cow layer");
	int status = target_fd < 0 ? target_fd : 0;
	if (status == 0 && layout->is_nested && step->in_host)
		status = cover_pin(root->scratch_fd, target_fd);
	status = status ?: mount_attach(tree_fd, target_fd, "");

	/* runsc mounts another, which the kernel allows only while one is in full view. */
	bool masks = step->kind == STEP_PROC && !layout->holds_pins;
	if (status == 0 && masks)
		status = mask_proc(root, tree_fd);
	if (status == 0 && masks && layout->is_lasting)
		status = renew_boot_id(root, tree_fd);

	return status < 0 ? fail(err, status, "mount %s", step->path) : 0;
}

static int place(struct root *root, const struct layout *layout, const struct step *step,
		 struct error *err)
{
	bool has_node = step->in_host || layout->steps[step->outer].kind == STEP_STACK ||
			(root->template.kind == TEMPLATE_COPY && template_has_node(layout, step));
	if (!has_node && nodes_place(root->root_fd, layout, step, err) < 0)
		return err->code;
	if (root->template.kind == TEMPLATE_COPY && template_has_mount(layout, step))
		return 0;
	if (root->template.kind == TEMPLATE_MAKE && !template_has_mount(layout, step))
		return 0;
	if (step->kind == STEP_LINK ||
	    (step->kind == STEP_FILE && layout->steps[step->outer].kind != STEP_KEPT))
		return 0;
	if (step_has_underlay(step))
		return underlay_mount(root, step, site(root), err);
	if (step->past_host || !(step->trusted || step->kind == STEP_PRIVATE))
		return place_by_descriptor(root, layout, step, err);

	char path[PATH_MAX];
	int status = snprintf(path, sizeof(path), "%s%s", site(root), step->path) < PATH_MAX
			     ? 0
			     : -ENAMETOOLONG;
	if (status == 0 && step->kind == STEP_PRIVATE)
		status = make_private(step);
	if (status == 0)
		status = mount_bind(step->source, path,
				    step->trusted && !step_is_plain_system_share(layout, step)
					    ? mount_attributes(step)
					    : 0);
	return status < 0 ? fail(err, status, "mount %s", step->path) : 0;
}

static int attach_top(const struct root *root)
{
	return mkdirat(root->scratch_fd, site(root), 0755) < 0
		       ? -errno
		       : mount_attach(root->root_fd, root->scratch_fd, site(root));
}

static int place_top(struct root *root, const struct layout *layout, struct error *err)
{
	if (mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0)
		return fail(err, -errno, "part the sandbox's mounts from the host's");

	/* The host's "/" must be cloned before the scratch tmpfs lies on it. */
	const struct step *top = &layout->steps[0];
	if (top->kind == STEP_SHARE && (root->root_fd = make_tree(root, layout, top, err)) < 0)
		return root->root_fd;
	root->scratch_fd = make_scratch(layout);
	if (root->scratch_fd < 0)
		return fail(err, root->scratch_fd, "mount the sandbox's private space");
	if (root->template.kind == TEMPLATE_COPY)
		root->root_fd = template_copy(root->template.fd);
	else if (top->kind != STEP_SHARE && (root->root_fd = make_tree(root, layout, top, err)) < 0)
		return root->root_fd;

	int status = root->root_fd < 0 ? root->root_fd : attach_top(root);
	return status < 0 ? fail(err, status, "mount the sandbox's root")
			  : cover_prepare_scratch(root->scratch_fd, err);
}

static int place_system_shares(struct root *root, const struct layout *layout, struct error *err)
{
	if (layout->steps[0].kind != STEP_SEALED || root->template.kind == TEMPLATE_COPY)
		return 0;
	for (size_t i = 1; i < layout->count; i++)
		if (step_is_plain_system_share(layout, &layout->steps[i]) &&
		    place(root, layout, &layout->steps[i], err) < 0)
			return err->code;
	int status = mount_make_read_only(root->root_fd);
	return status < 0 ? fail(err, status, "make the system folders read-only") : 0;
}

static int build(struct root *root, const struct layout *layout, bool has_base, struct error *err)
{
	mode_t mask = umask(0);
	int status = 0;
	if (!has_base && ((!root->is_engine_root && place_top(root, layout, err) < 0) ||
			  place_system_shares(root, layout, err) < 0))
		status = err->code;
	for (size_t i = 1; status == 0 && i < layout->count; i++) {
		const struct step *step = &layout->steps[i];
		if (has_base ? step->is_base : step_is_plain_system_share(layout, step))
			continue;
		if (root->template.kind == TEMPLATE_MAKE && !template_has_node(layout, step))
			continue;
		status = step_is_cover(step)
				 ? cover_apply(root->scratch_fd, root->root_fd, layout, i, err)
				 : place(root, layout, step, err);
	}
	umask(mask);
	return status;
}

int root_begin(struct root *root, const struct layout *base, struct error *err)
{
	return base->count > 0 ? build(root, base, false, err) : 0;
}

int root_complete(struct root *root, const struct layout *layout, struct error *err)
{
	if (!layout->keeps_base && root->scratch_fd >= 0) {
		if (umount2(".", MNT_DETACH) < 0)
			return fail(err, -errno, "start the sandbox's root afresh");
		close_fd(&root->root_fd);
		close_fd(&root->scratch_fd);
	}
	return build(root, layout, layout->keeps_base, err);
}

int root_enclose(struct root *root, const struct layout *engine_root, struct error *err)
{
	struct root outer = *root;
	outer.is_engine_root = true;
	if ((root->engine_root_fd = outer.root_fd =
		     make_tree(&outer, engine_root, engine_root->steps, err)) < 0)
		return root->engine_root_fd;
	int status = attach_top(&outer);
	if (status == 0 && build(&outer, engine_root, false, err) < 0)
		return err->code;
	status = status ?: mount_attach(root->root_fd, root->engine_root_fd, &ENGINE_VIEW[1]);
	return status < 0 ? fail(err, status, "mount the engine's root") : 0;
}

int root_show_cgroup(const struct root *root, const char *hierarchy, struct error *err)
{
	char path[NAME_MAX];
	snprintf(path, sizeof(path), "root/sys/fs/cgroup%s%s", hierarchy[0] ? "/" : "", hierarchy);
	AUTO_CLOSE int tree_fd =
		mount_create_cgroup(hierarchy, MOUNT_READ_ONLY | MOUNT_ATTR_NOEXEC);
	int status = tree_fd < 0 ? tree_fd : nodes_make(path, &(struct step){ .is_dir = true });
	const char *inside = strchr(path, '/');
	if (status == 0 && root->template.kind != TEMPLATE_MAKE)
		status = mount_attach(tree_fd, root->root_fd, inside + 1);
	return status < 0 ? fail(err, status, "mount %s", inside) : 0;
}

int root_enter(struct root *root, struct error *err)
{

	/* The scratch tmpfs becomes the namespace's root, and the view then moves on top of it. */
	if (syscall(SYS_pivot_root, ".", ".") < 0 || umount2(".", MNT_DETACH) < 0)
		return fail(err, -errno, "leave the host's root");
	int top_fd = root->engine_root_fd < 0 ? root->root_fd : root->engine_root_fd;
	int status = mount_attach(top_fd, root->scratch_fd, "");
	if (status == 0 && (fchdir(top_fd) < 0 || chroot(".") < 0))
		status = -errno;
	return status < 0 ? fail(err, status, "enter the sandbox's root") : 0;
}

int root_share_mounts(const struct root *root, struct error *err)
{
	int status = mount_make_shared(root->scratch_fd);
	return status < 0 ? fail(err, status, "share the mounts with the engine") : 0;
}
