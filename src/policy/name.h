#pragma once

#include "base/error.h"

#define NAME_BYTES_MAX 64
#define NAME_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"

/* The name of a sandbox or a snapshot must do for a file, and for part of a git branch. */
static inline int name_check(const char *name, struct error *err)
{
	if (strspn(name, NAME_LETTERS) > 0 && !name[strspn(name, NAME_LETTERS "._-")] &&
	    strlen(name) <= NAME_BYTES_MAX && !strstr(name, "..") && !ends_with(name, ".lock"))
		return 0;
	return refuse_as(
		err, ERROR_USAGE,
		"'%.80s' can't be a name. Use up to %d letters, digits, dots, hyphens and underscores, "
		"beginning with a letter or a digit",
		name, NAME_BYTES_MAX);
}
