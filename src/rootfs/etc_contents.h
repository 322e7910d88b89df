/*
 * What the copy of /etc holds. Anyone may read most of /etc, and yet an administrator's file can
 * have a token. So a file is taken only if it is needed by name, or is as its package shipped it.
 */
#pragma once

#include "base/pool.h"

struct etc_choice {
	struct strings needed; /* files that are taken even if they were edited */
	struct strings barred; /* what stays out, with all that it holds */
};

/* Adds a text that changes when the packages do, or anything that is needed. */
void etc_contents_stamp(const struct etc_choice *choice, struct text *stamp);

/* Fills an empty folder. */
int etc_contents_write(const struct etc_choice *choice, int folder_fd, struct error *err);
