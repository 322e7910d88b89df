/*
 * An unprivileged overlay can't rename a folder that its lower layer has: it gives EXDEV. So each
 * rename waits for the supervisor, which first rebuilds such a folder in the upper layer alone. The
 * kernel then carries out the call itself, so nothing here decides what the command may do.
 */
#pragma once

#include "init/notify.h"

bool renames_is_call(const struct seccomp_notif *call);

void renames_answer(const struct seccomp_notif *call, const struct handles *handles,
		    const struct identity *identity, const struct layout *layout);
