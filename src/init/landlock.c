#include "init/landlock.h"

#include <sys/syscall.h>
#include <unistd.h>

#include "base/fd.h"
#include "init/engine.h"
#include "init/landlock_kernel.h"

int landlock_abi(void)
{
	long abi = syscall(SYS_landlock_create_ruleset, NULL, 0, ASK_VERSION);
	if (abi < 0)
		return errno == ENOSYS || errno == EOPNOTSUPP ? 0 : -errno;
	return abi < 2 ? 0 : (int)abi;
}

const char *landlock_gap(void)
{
	return "this kernel's Landlock can't refuse a host socket that lies in a --read folder, so the "
	       "command can connect to one. Cover such sockets with --hide, or use Linux 7.1 or later";
}

int landlock_allow(const struct ruleset *ruleset, int fd, uint64_t rights)
{
	struct path_rule rule = { .allowed = rights & ruleset->handled, .parent_fd = fd };
	return syscall(SYS_landlock_add_rule, ruleset->fd, RULE_PATH_BENEATH, &rule, 0) < 0 ? -errno
											    : 0;
}

static uint64_t rights_to_change(const struct step *step)
{
	if (step->kind == STEP_PRIVATE || step_is_writable_share(step) || step_own_folder(step) ||
	    step_is_cache(step))
		return step->is_dir ? RIGHTS_WRITE_TREE : RIGHTS_WRITE_FILE;
	if (step->is_socket)
		return FS_RESOLVE_UNIX;
	if (step->kind == STEP_PROC)
		return RIGHTS_WRITE_FILE;
	return step->kind == STEP_DEVICE || step->kind == STEP_PTYS ? RIGHTS_DEVICE : 0;
}

int landlock_allow_stream(const struct ruleset *ruleset, int fd)
{
	int flags = fcntl(fd, F_GETFL);
	if (flags < 0)
		return -errno;
	uint64_t rights = ((flags & O_ACCMODE) != O_WRONLY ? FS_READ_FILE : 0) |
			  ((flags & O_ACCMODE) != O_RDONLY ? RIGHTS_WRITE_FILE : 0);

	/* Pipes and sockets have no path, and Landlock leaves them alone. */
	int status = landlock_allow(ruleset, fd, rights);
	return status == -EBADFD ? 0 : status;
}

static int allow_layout(const struct ruleset *ruleset, const char *top, const struct layout *layout)
{
	AUTO_CLOSE int top_fd = open_exact(AT_FDCWD, top, O_PATH);
	int status = top_fd < 0 ? top_fd
				: landlock_allow(ruleset, top_fd,
						 RIGHTS_READ | rights_to_change(layout->steps));
	for (size_t i = 1; status == 0 && i < layout->count; i++) {
		uint64_t rights = rights_to_change(&layout->steps[i]) & ruleset->handled;
		AUTO_CLOSE int fd =
			rights ? open_exact(top_fd, layout->steps[i].path + 1, O_PATH) : -1;
		if (rights != 0)
			status = fd < 0 ? fd : landlock_allow(ruleset, fd, rights);
	}
	return status;
}

static int add_rules(const struct ruleset *ruleset, const struct layout *layout,
		     const struct layout *engine_root)
{
	if (engine_root->count > 0)
		return allow_layout(ruleset, "/", engine_root)
			       ?: allow_layout(ruleset, ENGINE_VIEW, layout);
	int status = allow_layout(ruleset, "/", layout);
	for (int fd = 0; status == 0 && fd <= STDERR_FILENO; fd++)
		status = landlock_allow_stream(ruleset, fd);
	return status;
}

struct ruleset landlock_ruleset_of(struct ruleset_attributes attributes)
{
	int fd = (int)syscall(SYS_landlock_create_ruleset, &attributes, sizeof(attributes), 0);
	return (struct ruleset){ fd < 0 ? -errno : fd, attributes.handled_fs };
}

struct ruleset landlock_ruleset_new(int abi, uint64_t handled_net)
{
	struct ruleset_attributes attributes = {
		.handled_fs = FS_ALL_OF_ABI_2 | (abi >= 3 ? FS_TRUNCATE : 0) |
			      (abi >= 5 ? FS_IOCTL_DEV : 0) |
			      (abi >= LANDLOCK_ABI_SOCKETS ? FS_RESOLVE_UNIX : 0),
		.handled_net = handled_net,
		.scoped = abi >= 6 ? SCOPE_ABSTRACT_SOCKETS | SCOPE_SIGNALS : 0,
	};
	return landlock_ruleset_of(attributes);
}

int landlock_enforce(struct ruleset *ruleset, int status, struct error *err)
{
	if (status == 0 && syscall(SYS_landlock_restrict_self, ruleset->fd, 0) < 0)
		status = -errno;
	close_fd(&ruleset->fd);
	return status < 0 ? fail(err, status, "apply Landlock") : 0;
}

/* Landlock's port rules go unused: they know no addresses. */
int landlock_restrict(int abi, const struct layout *layout, const struct layout *engine_root,
		      struct error *err)
{
	struct ruleset ruleset = landlock_ruleset_new(abi, 0);
	return landlock_enforce(
		&ruleset, ruleset.fd < 0 ? ruleset.fd : add_rules(&ruleset, layout, engine_root),
		err);
}

int landlock_restrict_to_reading(int abi, const struct strings *folders, struct error *err)
{
	struct ruleset ruleset = landlock_ruleset_new(abi, 0);
	int status = ruleset.fd < 0 ? ruleset.fd : 0;
	for (size_t i = 0; status == 0 && i < folders->count; i++) {
		AUTO_CLOSE int fd = open_trusted(AT_FDCWD, folders->items[i], O_PATH | O_DIRECTORY);
		status = fd < 0 ? 0 : landlock_allow(&ruleset, fd, FS_READ_FILE);
	}
	return landlock_enforce(&ruleset, status, err);
}
