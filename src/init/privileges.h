/* What a process gives up for good before the command starts. Nothing here takes the heap. */
#pragma once

#include "base/error.h"
#include "init/syscalls.h"

/* Sets of capabilities. Root under --sudo has those over files. */
#define PRIVILEGES_ALL UINT64_MAX
#define PRIVILEGES_OVER_FILES UINT64_C(0x1b) /* CHOWN, DAC_OVERRIDE, FOWNER and FSETID */
#define PRIVILEGE_TO_MOUNT (UINT64_C(1) << 21)

/* After this, no program that is executed can gain a capability or an id. */
int privileges_forbid_gain(struct error *err);

/* Of the capabilities that we hold, puts just these in force. Returns a negative errno on failure.
 */
int privileges_act_with(uint64_t capabilities);

int privileges_drop_capabilities(struct error *err);

/* Does that, and shuts debuggers out of it. */
int privileges_drop(struct error *err);

/* `purpose` is made of FILTER_FOR_ bits. For a disk limit, space can only be had by writing it,
 * which is slow enough to sample. `listener_fd` is for notify_receive(), and may become -1; NULL
 * asks for none. */
int privileges_filter_syscalls(unsigned purpose, int *listener_fd, struct error *err);

/* Blanks the caller's arguments and environment, which /proc would show. */
int privileges_forget_launcher(struct error *err);

/* Leaves a broker its descriptors, threads, TCP and UDP, and files to read. */
int privileges_filter_broker(struct error *err);

/* Lowers an rlimit for good. Returns a negative errno on failure. */
int privileges_lower_limit(int resource, uint64_t most);
