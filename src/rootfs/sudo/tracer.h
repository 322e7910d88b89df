/*
 * Emulates users and owners where the sandbox has only one id, and copies up the files of a lent
 * /usr. A seccomp filter stops the calls concerned, and a tracer answers or amends them, so it
 * works for any program. It is a convenience and no boundary: the tracer has the same id as those
 * it traces.
 */
#pragma once

#include "rootfs/sudo/fake_ids.h"

struct tracer_tasks {
	bool emulates_users;
	bool copies_up; /* see copy_up.h */
};

/*
 * Has this process, and all that it starts, traced from now on as root. The tracer is no child of
 * theirs, holds none of their descriptors, and ends with the last of them. It blanks its `argv`.
 */
int tracer_start(struct tracer_tasks tasks, struct owner untraced, char **argv, struct error *err);
