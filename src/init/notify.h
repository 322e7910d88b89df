/* A system call that the seccomp filter has asked the supervisor about. Its arguments are hostile.
 */
#pragma once

#include <limits.h>
#include <linux/seccomp.h>

#include "init/handles.h"
#include "init/identity.h"

/* Asks the kernel to switch straight between the caller and us. Before Linux 6.6, it does nothing.
 */
void notify_hasten(int listener_fd);

/* Returns false if the caller has gone. */
bool notify_receive(int listener_fd, struct seccomp_notif *call);

/* Whether it still waits. If it has died, its number may be a host process's by now. */
bool notify_is_pending(int listener_fd, const struct seccomp_notif *call);

/* Each returns a negative errno on failure. */
int notify_read_path(const struct seccomp_notif *call, uint64_t address, char path[PATH_MAX]);

#define NOTIFY_ROOT INT_MIN

/* Opens one of its descriptors, AT_FDCWD or NOTIFY_ROOT, with O_PATH. */
int notify_open_fd(const struct seccomp_notif *call, const struct handles *handles, int fd);

/* Refuses the call if it is of a 32-bit ABI, whose numbers mean other calls. */
bool notify_refuse_32_bit(int listener_fd, const struct seccomp_notif *call);

/* Has the kernel carry the call out. */
void notify_let_pass(int listener_fd, const struct seccomp_notif *call);

/* For a helper: takes the command's root, mounts and rights; with sudo, root's rights over files.
 *
 */
int notify_imitate(const struct handles *handles, const struct identity *identity);
