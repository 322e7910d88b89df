/*
 * Who the command is. An ordinary user stays themselves. Root never does: the command runs as the
 * workspace's owner or, if that is root too, as an id that no account uses. Granted folders are
 * then mounted with their owner mapped to that id, so root's rights reach those and nothing else.
 */
#pragma once

#include <sys/stat.h>

#include "base/ids.h"
#include "init/layout.h"

/* In the range that Debian and systemd leave unassigned, and within a container's 65536 ids. */
#define IDENTITY_UNUSED_ID 65530

/* What that id is called inside. Programs that see uid 0 try to chown, and fail. */
#define IDENTITY_STAND_IN_ID 1000

struct identity {
	bool by_root;
	uid_t uid, host_uid;
	gid_t gid, host_gid;
	bool has_sudo;
	struct ids ids; /* with sudo: the sandbox's other users and groups */
};

static inline bool identity_is_mapped_from_outside(const struct identity *identity)
{
	return identity->by_root || identity->ids.has_range;
}

/* Opens a process's folder in /proc; pid 0 is the caller. Returns a negative errno on failure. */
int identity_open_process(pid_t pid);

/* `owner` is the workspace, or NULL. */
int identity_choose(struct identity *identity, const struct stat *owner, struct error *err);

/* Writes the id maps of a process in a new user namespace; pid 0 is the caller, and then it takes
 * no heap. */
int identity_map(const struct identity *identity, pid_t pid, struct error *err);

/* Inside that namespace, leaves root's ids and groups behind. Takes no heap. */
int identity_assume(const struct identity *identity, struct error *err);

/* The id map last used, which the next share is likely to need too. Close `fd` when done. */
struct owner_map {
	int fd; /* -1 at first */
	uid_t uid;
	gid_t gid;
};

/* For root: a detached mount of a share, with the owner's rights if it has `as_owner`. */
int identity_clone_share(const struct identity *identity, const struct step *share,
			 struct owner_map *map, struct error *err);
