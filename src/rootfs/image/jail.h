/*
 * Where archives are read. The process there has no network, sees no other process, and has no
 * files but its input, the folder that it fills, and the layers below, which it can't change.
 */
#pragma once

#include "rootfs/image/stack.h"

struct jail {
	const struct ids *ids;
	int folder_fd;         /* what the paths here are relative to */
	const char *target;    /* an empty folder */
	struct strings lowers; /* the topmost first */
	int input_fd;

	/* Has the rights of root over the files of `ids`. It shares no memory with the caller. */
	int (*job)(void *context, const struct stack *stack, struct error *err);
	void *context;
};

int jail_run(struct jail *jail, struct error *err);
