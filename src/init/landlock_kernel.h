/* What rulesets are made from. Private to src/confine. Nothing here takes the heap. */
#pragma once

#include "base/error.h"

/* The kernel's interface, spelled out because build machines have older headers than hosts. */
#define ASK_VERSION 1U
#define RULE_PATH_BENEATH 1

#define FS_EXECUTE (UINT64_C(1) << 0)
#define FS_WRITE_FILE (UINT64_C(1) << 1)
#define FS_READ_FILE (UINT64_C(1) << 2)
#define FS_READ_DIR (UINT64_C(1) << 3)
#define FS_MAKE_CHAR (UINT64_C(1) << 6)
#define FS_MAKE_BLOCK (UINT64_C(1) << 11)
#define FS_REFER (UINT64_C(1) << 13)
#define FS_ALL_OF_ABI_2 ((UINT64_C(1) << 14) - 1)
#define FS_TRUNCATE (UINT64_C(1) << 14)
#define FS_IOCTL_DEV (UINT64_C(1) << 15)
#define FS_RESOLVE_UNIX (UINT64_C(1) << 16)
#define SCOPE_ABSTRACT_SOCKETS UINT64_C(1)
#define SCOPE_SIGNALS UINT64_C(2)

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
#define RIGHTS_OF_FILES (FS_EXECUTE | FS_READ_FILE | RIGHTS_DEVICE)

/* FS_RESOLVE_UNIX is only for --socket: sockets that the sandbox made itself don't need it. */
#define RIGHTS_WRITE_TREE ((FS_ALL_OF_ABI_2 | FS_TRUNCATE) & ~(FS_MAKE_CHAR | FS_MAKE_BLOCK))

struct ruleset {
	int fd;
	uint64_t handled;
};

/* On failure, `fd` is a negative errno. The second handles every right over files that `abi` has.
 */
struct ruleset landlock_ruleset_of(struct ruleset_attributes attributes);
struct ruleset landlock_ruleset_new(int abi, uint64_t handled_net);

int landlock_allow(const struct ruleset *ruleset, int fd, uint64_t rights);

/* Lets /dev/stdout and its kin reopen a host file, but only the way that it is open already. */
int landlock_allow_stream(const struct ruleset *ruleset, int fd);

/* `status` is that of making the ruleset, which this closes. */
int landlock_enforce(struct ruleset *ruleset, int status, struct error *err);
