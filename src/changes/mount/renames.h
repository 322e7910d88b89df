/*
 * An unprivileged overlay can't rename a folder that its lower layer has: it gives EXDEV. So each
 * rename waits for the supervisor, which first rebuilds such a folder in the upper layer alone. The
 * kernel then carries out the call itself, so nothing here decides what the command may do.
 */
#pragma once

#include "base/pool.h"
#include "init/notify.h"

bool renames_is_call(const struct seccomp_notif *call);

void renames_answer(const struct seccomp_notif *call, const struct handles *handles,
		    const struct identity *identity, const struct layout *layout);

/* The first or second path of the call, from the sandbox's root; or "". */
const char *renames_read_operand(struct pool *pool, const struct seccomp_notif *call,
				 const struct handles *handles, size_t which);

/* Opens such a path with O_PATH. */
int renames_open_inside(int root_fd, const char *path, int flags);
