/* Mounting by descriptor. Each function returns a negative errno on failure, and takes no heap. */
#pragma once

#include <stdint.h>
#include <sys/mount.h>

/* Before version 2.36, the C library has neither these definitions nor wrappers for the calls. */
#ifndef FSOPEN_CLOEXEC
#include <linux/mount.h>
#endif

#include "base/error.h"
#include "init/layout.h"

#define MOUNT_WRITABLE (MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV)
#define MOUNT_READ_ONLY (MOUNT_WRITABLE | MOUNT_ATTR_RDONLY)

/* A detached, private copy of the mounts at `name`, which is not followed; "" means `dir_fd`. */
int mount_clone(int dir_fd, const char *name, uint64_t attributes);

/* Those that a share or a device must have. */
uint64_t mount_attributes(const struct step *step);

/* By path, which takes fewer calls. Only for paths that nothing untrusted can change. */
int mount_bind(const char *source, const char *target, uint64_t attributes);

/* A detached copy of a share's source, which must still be the file that was planned. */
int mount_clone_share(const struct step *step, struct error *err);

/* A new, detached file system. `options` holds pairs of key and value (or NULL), then NULL. */
int mount_create(const char *type, const char *const *options, unsigned attributes);

/* The same for a cgroup hierarchy, named as in /proc/self/cgroup; "" is version 2. */
int mount_create_cgroup(const char *hierarchy, unsigned attributes);

int mount_attach(int tree_fd, int dir_fd, const char *name);

/* With all the mounts beneath it. */
int mount_make_read_only(int tree_fd);
int mount_make_shared(int tree_fd);

/* Shows the files of a detached tree with their owners mapped through a user namespace. */
int mount_map_owners(int tree_fd, int userns_fd);

/* Whether a mount lies in that folder. An overlay would show what is under it. Takes the heap. */
bool mount_lies_beneath(const char *folder);
