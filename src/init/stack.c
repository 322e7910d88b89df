#include "init/stack.h"

#include <signal.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/program.h"
#include "init/mounts.h"
#include "init/nodes.h"
#include "init/privileges.h"

/* mount(2) takes a page of options, while its successors take a quarter of a kilobyte for each. */
#define OPTIONS_BYTES_MAX 4096

struct name {
	char text[32];
};

static struct name name_of(const struct step *stack, size_t part)
{
	struct name name;
	snprintf(name.text, sizeof(name.text), "%s.%zu", stack->source, part);
	return name;
}

const char *stack_part(const struct step *stack, size_t index)
{
	if (stack->writable && index-- == 0)
		return stack->layer;
	if (index < step_count_sealed(stack))
		return stack->sealed[index];
	index -= step_count_sealed(stack);
	size_t count = 0;
	while (stack->lowers[count])
		count++;
	if (index < count)
		return stack->lowers[index];
	return index == count && stack->is_over_host ? stack->path : NULL;
}

static int clone_folder(const char *path, uint64_t attributes, struct error *err)
{
	AUTO_CLOSE int fd = open_exact(AT_FDCWD, path, O_PATH | O_DIRECTORY);
	int tree_fd = fd < 0 ? fd : mount_clone(fd, "", attributes);
	return tree_fd < 0 ? fail(err, tree_fd, "make a root of %s", path) : tree_fd;
}

int stack_clone_shifted(const struct ids *ids, const char *path, struct error *err)
{
	AUTO_CLOSE int tree_fd = clone_folder(path, MOUNT_READ_ONLY, err);
	if (tree_fd < 0)
		return tree_fd;
	pid_t pid = program_fork_user_namespace();
	if (pid < 0)
		return fail_namespace(err, pid, "create a user namespace");
	AUTO_CLOSE int process_fd = identity_open_process(pid);
	int status = write_setting(process_fd, "uid_map", "0 %u %d", ids->first_uid, IDS_COUNT)
			     ?: write_setting(process_fd, "gid_map", "0 %u %d", ids->first_gid,
					      IDS_COUNT);
	AUTO_CLOSE int map_fd = status ?: open_trusted(process_fd, "ns/user", O_RDONLY);
	kill(pid, SIGKILL);
	waitpid(pid, NULL, __WALL);
	status = map_fd < 0 ? map_fd : mount_map_owners(tree_fd, map_fd);
	return status < 0 ? fail(err, status, "map the owners of %s", path) : take_fd(&tree_fd);
}

int stack_clone_part(const struct identity *identity, const struct ids *ids,
		     const struct step *stack, size_t index, struct error *err)
{
	const char *path = stack_part(stack, index);
	if (path == stack->path)
		return stack_clone_shifted(ids, path, err);
	if (path == stack->layer || !identity->has_sudo || ids->has_range)
		return clone_folder(path, MOUNT_WRITABLE, err);

	/* With no range, the lowers are root's own, and must become the command's. */
	struct step share = { STEP_SHARE,       path,           path,
			      .writable = true, .is_dir = true, .as_owner = true,
			      .trusted = true };
	struct stat st = { 0 };
	stat_exact(AT_FDCWD, path, &st);
	share.uid = st.st_uid;
	share.gid = st.st_gid;
	struct owner_map map = { .fd = -1 };
	int tree_fd = identity_clone_share(identity, &share, &map, err);
	close_fd(&map.fd);
	return tree_fd;
}

static int attach_part(const struct root *root, const struct step *stack, size_t index,
		       struct error *err)
{
	AUTO_CLOSE int tree_fd = root->identity->by_root ? root->take_share(root->context, err)
							 : clone_folder(stack_part(stack, index),
									MOUNT_WRITABLE, err);
	if (tree_fd < 0)
		return tree_fd;
	struct name name = name_of(stack, index);
	int status =
		mkdir(name.text, 0755) < 0 ? -errno : mount_attach(tree_fd, AT_FDCWD, name.text);
	return status < 0 ? fail(err, status, "make a root of %s", stack_part(stack, index)) : 0;
}

/*
 * An overlay reads its lowers with the rights of whoever mounted it. Through this one, the
 * sandbox's root gets only those of the host's files that anyone may read.
 */
static int filter_host(const char *name)
{
	char options[64];
	snprintf(options, sizeof(options), "userxattr,lowerdir=%s:empty", name);
	int status = mkdir("empty", 0755) < 0 ? -errno : privileges_act_with(PRIVILEGE_TO_MOUNT);
	if (status == 0 &&
	    mount("hutch", name, "overlay", MS_RDONLY | MS_NOSUID | MS_NODEV, options) < 0)
		status = -errno;
	int restored = privileges_act_with(PRIVILEGES_ALL);
	return status ?: restored;
}

/* A change of these ids takes capabilities away. */
static int create_as(uid_t uid, gid_t gid)
{
	syscall(SYS_setfsuid, uid);
	syscall(SYS_setfsgid, gid);
	return privileges_act_with(PRIVILEGES_ALL);
}

static int make_folders(const struct step *stack, struct error *err)
{
	char upper[64], work[64];
	snprintf(upper, sizeof(upper), "%s/%s", name_of(stack, 0).text, stack->source);
	snprintf(work, sizeof(work), "%s/%s.work", name_of(stack, 0).text, stack->source);
	const char *const folders[] = { stack->source, upper, work };
	for (size_t i = 0; i < (stack->writable ? COUNT_OF(folders) : 1); i++)
		if (mkdir(folders[i], 0755) < 0 && errno != EEXIST)
			return fail(err, -errno, "make a layer for %s", stack->path);
	return 0;
}

/* An overlay shows each folder with the owner that its topmost layer gives. */
static int make_skeleton(const struct root *root, const struct layout *layout, size_t index,
			 struct error *err)
{
	const struct identity *identity = root->identity;
	int status = identity->ids.has_range ? create_as(0, 0) : 0;
	if (status == 0 && make_folders(&layout->steps[index], err) < 0)
		return err->code;
	for (const struct step *step = &layout->steps[index + 1];
	     status == 0 && step < layout->steps + layout->count; step++)
		if (step->outer == index && !step_is_cover(step) &&
		    nodes_place(-1, layout, step, err) < 0)
			return err->code;
	if (status == 0 && identity->ids.has_range)
		status = create_as(identity->uid, identity->gid);
	return status < 0 ? fail(err, status, "make files as the sandbox's root") : 0;
}

/* Without "volatile", the end of a run would wait until the whole disk had been synced. */
static void write_options(char *options, const struct step *stack, bool is_durable)
{
	char *end = options + OPTIONS_BYTES_MAX;
	const char *name = stack->source;
	options += snprintf(options, (size_t)(end - options), "userxattr,index=off,");
	if (stack->writable)
		options += snprintf(options, (size_t)(end - options),
				    "%supperdir=%s.0/%s,workdir=%s.0/%s.work,",
				    is_durable ? "" : "volatile,", name, name, name, name);
	options += snprintf(options, (size_t)(end - options), "lowerdir=");
	size_t i = stack->writable;
	for (; i < stack->writable + step_count_sealed(stack); i++)
		options +=
			snprintf(options, (size_t)(end - options), "%s:", name_of(stack, i).text);
	options += snprintf(options, (size_t)(end - options), "%s", name);
	for (; options < end && stack_part(stack, i); i++)
		options +=
			snprintf(options, (size_t)(end - options), ":%s", name_of(stack, i).text);
}

int stack_mount(const struct root *root, const struct layout *layout, size_t index,
		struct error *err)
{
	const struct step *stack = &layout->steps[index];
	size_t count = 0;
	for (; stack_part(stack, count); count++)
		if (attach_part(root, stack, count, err) < 0)
			return err->code;
	if (make_skeleton(root, layout, index, err) < 0)
		return err->code;

	char options[OPTIONS_BYTES_MAX];
	write_options(options, stack, layout->is_lasting);
	struct name whole = name_of(stack, count);
	int status = stack->is_over_host ? filter_host(name_of(stack, count - 1).text) : 0;
	if (status == 0 &&
	    (mkdir(whole.text, 0755) < 0 || mount("hutch", whole.text, "overlay", 0, options) < 0))
		status = -errno;
	int tree_fd = status ?: mount_clone(AT_FDCWD, whole.text, mount_attributes(stack));
	if (tree_fd >= 0)
		return tree_fd;
	fail(err, tree_fd, "mount an overlay for %s", stack->path);
	return error_advise(
		err,
		"That needs overlayfs, and a state folder on ext4, XFS or Btrfs. To move it, set XDG_STATE_HOME");
}
