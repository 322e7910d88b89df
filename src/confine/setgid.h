/*
 * Lets the command set the setgid bit on a folder, as cp, tar and git do in a group's tree, though
 * never on a file. We make the call in its place, with no more rights than it has, and on the very
 * folder that we checked. The call's arguments are hostile.
 */
#pragma once

#include "confine/identity.h"

/* Answers one call. `handles` is indexed by enum ready_fd, and its listener must be readable. */
void setgid_answer(const int *handles, const struct identity *identity);
