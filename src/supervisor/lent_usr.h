/*
 * A call that the supervisor is asked about never reaches sudo's tracer, since the kernel obeys
 * only one filter. So for a rename, the tracer's work in /usr is done here: see
 * rootfs/sudo/copy_up.h.
 */
#pragma once

#include "init/notify.h"

void lent_usr_prepare_rename(const struct seccomp_notif *call, const struct handles *handles,
			     const struct identity *identity);
