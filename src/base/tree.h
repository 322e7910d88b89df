/*
 * Whole trees of files that a sandbox may have written. No link is ever followed, and a path may be
 * longer than PATH_MAX. Each function returns a negative errno on failure.
 */
#pragma once

#include "base/fd.h"
#include "base/pool.h"

#define TREE_DEPTH_MAX 4096

/* The names in a folder, sorted. */
int tree_list(struct pool *pool, int folder_fd, struct strings *names);

/* Like open_exact(). "" is the root itself. */
int tree_open(int root_fd, const char *path, int flags);

/* Opens the folder that holds `path`. */
int tree_open_parent(int root_fd, const char *path, int flags);

/* lstat(). Where there is nothing, it succeeds with a mode of 0. `folder_fd` may be negative too.
 */
int tree_stat(int folder_fd, const char *name, struct stat *st);

/* The content of a regular file, or the target of a link. */
int tree_read(int root_fd, const char *path, size_t limit, struct text *text);

/* Returns a descriptor with a shared lock on a folder, or -ENOENT if that has been taken away. */
int tree_hold(const char *path);

/* The same with the only lock, or -EWOULDBLOCK. */
int tree_seize(int folder_fd, const char *name);

/* At any depth, and whatever the modes. Nothing else may be changing the tree. */
int tree_remove(int folder_fd, const char *name);

/* By reflink where the file system has that. Holes stay holes. */
int tree_copy_content(int from_fd, int to_fd, off_t size);

/* Makes a file, link, FIFO, whiteout or empty folder like the one that `st` describes, but for its
 * attributes. */
int tree_copy_file(int from_fd, const char *name, const struct stat *st, int to_fd,
		   const char *new_name);

/* Gives a new entry the mode and times in `st`; and as root, the owner too. */
int tree_copy_attributes(const struct stat *st, int folder_fd, const char *name);
