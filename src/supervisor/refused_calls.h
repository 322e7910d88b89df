/*
 * The system calls that the filter leaves to the supervisor to refuse, so that the closing lines
 * can name them. Each gets the error that the filter itself would give.
 */
#pragma once

#include "init/notify.h"
#include "plan/core/plan.h"

enum refused_call {
	REFUSED_NAMESPACE,
	REFUSED_CGROUP_NAMESPACE,
	REFUSED_MOUNT,
	REFUSED_SETUID,
	REFUSED_IO_URING,
	REFUSED_BPF,
	REFUSED_PERF,
	REFUSED_USERFAULTFD,
	REFUSED_KEYRING,
	REFUSED_COUNT,
};

struct refused_calls {
	int marks[REFUSED_COUNT]; /* 1 more than the last command's number at that time; or 0 */
};

struct call_description {
	const char *text; /* completes "refused ..." */
	const char *flag; /* that would allow it; or NULL */

	/* Unless NULL, programs try the call as a matter of course and do without it. It then
	 * counts only if the output has this word. */
	const char *word;
};

/* Returns false, and does nothing, if the call is of another kind. */
bool refused_calls_answer(struct refused_calls *refused, const struct plan *plan, int listener_fd,
			  const struct seccomp_notif *call, int exec_number);

/* NULL unless it was refused since that command began. A run's command has the number 0. */
const struct call_description *refused_calls_since(const struct refused_calls *refused,
						   enum refused_call kind, int exec_number);
