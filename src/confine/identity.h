/*
 * Who the command is. An ordinary user stays themselves. Root never does: the command runs as the
 * workspace's owner or, if that is root too, as an id that no account uses. Granted folders are
 * then mounted with their owner mapped to that id, so root's rights reach those and nothing else.
 */
#pragma once

#include <sys/stat.h>

#include "base/error.h"
#include "confine/layout.h"

/* In the range that Debian and systemd leave unassigned, and within a container's 65536 ids. */
#define IDENTITY_UNUSED_ID 65530

/* What that id is called inside. Programs that see uid 0 try to chown, and fail. */
#define IDENTITY_STAND_IN_ID 1000

struct identity {
	bool by_root;
	uid_t uid, host_uid;
	gid_t gid, host_gid;
};

/* `owner` is the workspace, or NULL. */
int identity_choose(struct identity *identity, const struct stat *owner, struct error *err);

/* Writes the id maps of a process in a new user namespace; pid 0 is the caller. Takes no heap. */
int identity_map(const struct identity *identity, pid_t pid, struct error *err);

/* Inside that namespace, leaves root's ids and groups behind. Takes no heap. */
int identity_assume(const struct identity *identity, struct error *err);

/* For root: fills in `tree_fd` of each share that has `as_owner`. The caller closes them. */
int identity_clone_shares(const struct identity *identity, struct layout *layout,
			  struct error *err);
