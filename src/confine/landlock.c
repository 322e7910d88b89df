#include "confine/landlock.h"

#include <sys/syscall.h>
#include <unistd.h>

#include "base/fd.h"
#include "confine/hull.h"

/* The kernel's interface, spelled out because build machines have older headers than hosts. */
#define ASK_VERSION 1U
#define RULE_PATH_BENEATH 1

#define FS_EXECUTE (UINT64_C(1) << 0)
#define FS_WRITE_FILE (UINT64_C(1) << 1)
#define FS_READ_FILE (UINT64_C(1) << 2)
#define FS_READ_DIR (UINT64_C(1) << 3)
#define FS_MAKE_CHAR (UINT64_C(1) << 6)
#define FS_MAKE_BLOCK (UINT64_C(1) << 11)
#define FS_ALL_OF_ABI_2 ((UINT64_C(1) << 14) - 1)
#define FS_TRUNCATE (UINT64_C(1) << 14)
#define FS_IOCTL_DEV (UINT64_C(1) << 15)
#define FS_RESOLVE_UNIX (UINT64_C(1) << 16)
#define SCOPE_ABSTRACT_SOCKETS_AND_SIGNALS UINT64_C(3)

struct ruleset_attributes {
	uint64_t handled_fs, handled_net, scoped;
};

struct __attribute__((packed)) path_rule {
	uint64_t allowed;
	int32_t parent_fd;
};

#define RIGHTS_READ (FS_EXECUTE | FS_READ_FILE | FS_READ_DIR)
#define RIGHTS_WRITE_FILE (FS_WRITE_FILE | FS_TRUNCATE)
#define RIGHTS_DEVICE (RIGHTS_WRITE_FILE | FS_IOCTL_DEV)

/* FS_RESOLVE_UNIX is granted nowhere: sockets that the sandbox made itself don't need it. */
#define RIGHTS_WRITE_TREE ((FS_ALL_OF_ABI_2 | FS_TRUNCATE) & ~(FS_MAKE_CHAR | FS_MAKE_BLOCK))

struct ruleset {
	int fd;
	uint64_t handled;
};

int landlock_abi(void)
{
	long abi = syscall(SYS_landlock_create_ruleset, NULL, 0, ASK_VERSION);
	if (abi < 0)
		return errno == ENOSYS || errno == EOPNOTSUPP ? 0 : -errno;
	return abi < 2 ? 0 : (int)abi;
}

const char *landlock_gap(void)
{
	return "this kernel's Landlock can't refuse a host socket that lies in a shared folder, so the "
	       "command can connect to one. Cover such sockets with --hide, or use Linux 7.1 or later";
}

static int allow(const struct ruleset *ruleset, int fd, uint64_t rights)
{
	struct path_rule rule = { .allowed = rights & ruleset->handled, .parent_fd = fd };
	return syscall(SYS_landlock_add_rule, ruleset->fd, RULE_PATH_BENEATH, &rule, 0) < 0 ? -errno
											    : 0;
}

static uint64_t rights_to_change(const struct step *step)
{
	if (step->kind == STEP_PRIVATE || step_is_writable_share(step) || step_own_folder(step))
		return step->is_dir ? RIGHTS_WRITE_TREE : RIGHTS_WRITE_FILE;
	if (step->kind == STEP_PROC)
		return RIGHTS_WRITE_FILE;
	return step->kind == STEP_DEVICE || step->kind == STEP_PTYS ? RIGHTS_DEVICE : 0;
}

/* Lets /dev/stdout and its kin reopen a host file, but only the way that it is open already. */
static int allow_stream(const struct ruleset *ruleset, int fd)
{
	int flags = fcntl(fd, F_GETFL);
	if (flags < 0)
		return -errno;
	uint64_t rights = ((flags & O_ACCMODE) != O_WRONLY ? FS_READ_FILE : 0) |
			  ((flags & O_ACCMODE) != O_RDONLY ? RIGHTS_WRITE_FILE : 0);

	/* Pipes and sockets have no path, and Landlock leaves them alone. */
	int status = allow(ruleset, fd, rights);
	return status == -EBADFD ? 0 : status;
}

static int allow_layout(const struct ruleset *ruleset, const char *top, const struct layout *layout)
{
	AUTO_CLOSE int top_fd = open_exact(AT_FDCWD, top, O_PATH);
	int status =
		top_fd < 0 ? top_fd
			   : allow(ruleset, top_fd, RIGHTS_READ | rights_to_change(layout->steps));
	for (size_t i = 1; status == 0 && i < layout->count; i++) {
		uint64_t rights = rights_to_change(&layout->steps[i]);
		AUTO_CLOSE int fd =
			rights ? open_exact(top_fd, layout->steps[i].path + 1, O_PATH) : -1;
		if (rights != 0)
			status = fd < 0 ? fd : allow(ruleset, fd, rights);
	}
	return status;
}

static int add_rules(const struct ruleset *ruleset, const struct layout *layout,
		     const struct layout *hull)
{
	if (hull->count > 0)
		return allow_layout(ruleset, "/", hull) ?: allow_layout(ruleset, HULL_VIEW, layout);
	int status = allow_layout(ruleset, "/", layout);
	for (int fd = 0; status == 0 && fd <= STDERR_FILENO; fd++)
		status = allow_stream(ruleset, fd);
	return status;
}

/* Landlock's port rules go unused: they know no addresses. */
static struct ruleset ruleset_new(int abi)
{
	struct ruleset_attributes attributes = {
		.handled_fs = FS_ALL_OF_ABI_2 | (abi >= 3 ? FS_TRUNCATE : 0) |
			      (abi >= 5 ? FS_IOCTL_DEV : 0) |
			      (abi >= LANDLOCK_ABI_SOCKETS ? FS_RESOLVE_UNIX : 0),
		.scoped = abi >= 6 ? SCOPE_ABSTRACT_SOCKETS_AND_SIGNALS : 0,
	};
	int fd = (int)syscall(SYS_landlock_create_ruleset, &attributes, sizeof(attributes), 0);
	return (struct ruleset){ fd < 0 ? -errno : fd, attributes.handled_fs };
}

/* `status` is that of making the ruleset, which this closes. */
static int enforce(struct ruleset *ruleset, int status, struct error *err)
{
	if (status == 0 && syscall(SYS_landlock_restrict_self, ruleset->fd, 0) < 0)
		status = -errno;
	close_fd(&ruleset->fd);
	return status < 0 ? fail(err, status, "apply Landlock") : 0;
}

int landlock_restrict(int abi, const struct layout *layout, const struct layout *hull,
		      struct error *err)
{
	struct ruleset ruleset = ruleset_new(abi);
	return enforce(&ruleset, ruleset.fd < 0 ? ruleset.fd : add_rules(&ruleset, layout, hull),
		       err);
}

int landlock_restrict_to_reading(int abi, const struct strings *folders, struct error *err)
{
	struct ruleset ruleset = ruleset_new(abi);
	int status = ruleset.fd < 0 ? ruleset.fd : 0;
	for (size_t i = 0; status == 0 && i < folders->count; i++) {
		AUTO_CLOSE int fd = open_trusted(AT_FDCWD, folders->items[i], O_PATH | O_DIRECTORY);
		status = fd < 0 ? 0 : allow(&ruleset, fd, FS_READ_FILE);
	}
	return enforce(&ruleset, status, err);
}
