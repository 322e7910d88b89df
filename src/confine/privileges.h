/* What a process gives up for good before the command starts. Nothing here takes the heap. */
#pragma once

#include "base/error.h"

/* After this, no program that is executed can gain a capability or an id. */
int privileges_forbid_gain(struct error *err);

int privileges_drop_capabilities(struct error *err);

/* Does that, and shuts debuggers out of it. */
int privileges_drop(struct error *err);

/* With `counts_disk`, space can only be had by writing it, which is slow enough to sample.
 * `listener_fd` is for caller_receive(), and may be -1. */
int privileges_filter_syscalls(bool counts_disk, bool asks_about_renames, int *listener_fd,
			       struct error *err);

/* Blanks the caller's arguments and environment, which /proc would show. */
int privileges_forget_launcher(struct error *err);

/* Leaves a broker its descriptors, threads, TCP and UDP, and files to read. */
int privileges_filter_broker(struct error *err);

/* Lowers an rlimit for good. Returns a negative errno on failure. */
int privileges_lower_limit(int resource, uint64_t most);
