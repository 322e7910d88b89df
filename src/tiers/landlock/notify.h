/*
 * Landlock doesn't govern a file's mode, owner, times and attributes, or a process's priority and
 * limits. So a filter sends those calls to the notify handler, which has the command's rights and
 * no more. It opens the file, sees where it lies, and changes that very file if it is in a writable
 * share.
 *
 * It is a thread of init, since Yama lets only an ancestor read the caller's memory.
 */
#pragma once

#include <semaphore.h>

#include "base/error.h"
#include "init/layout.h"

/* It must last as long as the process. */
struct handler {
	const struct layout *layout;
	int listener_fd;
	sem_t is_engaged;
};

/* Call this with the command's rights, but before any filter. */
int notify_handler_start(struct handler *handler, const struct layout *layout, struct error *err);

/* Loads the filter of bare_filter.h on the calling thread, and has the notify handler answer for
 * it. */
int notify_handler_engage(struct handler *handler, int abi, struct error *err);
