/*
 * Subordinate ids: a range of the host's that stands for the users and groups of an image, or of a
 * root with --sudo. On disk, their id N is `first` + N. With no range, all their files are ours.
 */
#pragma once

#include <sys/types.h>

#include "base/pool.h"

#define IDS_COUNT 65536
#define IDS_FILE_BYTES_MAX (4 * MIB)

/* With no range, "UID:GID" here is the owner that a file seems to have. Without it, that is root.
 */
#define IDS_OWNER_ATTRIBUTE "user.hutch.owner"

struct ids {
	bool has_range;
	uid_t first_uid;
	gid_t first_gid;
};

/* The start of the first range of IDS_COUNT or more that /etc/subuid gives a name or number; or 0.
 */
uint32_t ids_parse(const char *text, const char *name, uid_t uid);

/* An ordinary user's range counts only if newuidmap is installed. Root needs no entry. */
struct ids ids_find(void);

/* A file name that differs for each range, to keep apart what was unpacked for each. */
const char *ids_tag(struct pool *pool, const struct ids *ids);

/*
 * Maps the range into the new user namespace of `pid`, with the host's `host_uid` as `uid` there.
 * The id of the range that this displaces appears as IDS_COUNT.
 */
int ids_map(const struct ids *ids, pid_t pid, uid_t uid, uid_t host_uid, gid_t gid, gid_t host_gid,
	    struct error *err);

/*
 * Moves the caller, which must have one thread, into a user namespace in which it has every
 * capability over the range's files and its own. The range begins at 0 there, and the caller is
 * IDS_COUNT. With no range, the caller is 0, and there is no other id.
 */
int ids_enter(const struct ids *ids, struct error *err);

/* The same, as far as the host allows, but the caller keeps its ids. Root stays where it is. */
void ids_take_rights(void);

/* Calls `job` in a child process, after ids_enter(), and returns what it returned. */
int ids_run(const struct ids *ids, int (*job)(void *context, struct error *err), void *context,
	    struct error *err);

/* tree_remove(), for a tree that may hold the range's files. */
int ids_remove_tree(const struct ids *ids, int folder_fd, const char *name, struct error *err);
