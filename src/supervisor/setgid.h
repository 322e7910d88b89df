/*
 * Lets the command set the setgid bit on a folder, as cp, tar and git do in a group's tree, though
 * never on a file. Packages expect to set such bits, so with sudo the rest of a file's mode is set
 * without them. We make the call in its place, with no more rights than it has, and on the very
 * folder that we checked. The call's arguments are hostile.
 */
#pragma once

#include "init/notify.h"

void setgid_answer(const struct seccomp_notif *call, const struct handles *handles,
		   const struct identity *identity);
