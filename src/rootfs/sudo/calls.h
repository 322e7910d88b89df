/* The system calls that the tracer stops, and what it makes of each. */
#pragma once

#include <sys/uio.h>

#include "rootfs/sudo/fake_ids.h"

#define CALL_ARGUMENTS 6
#define NO_ARGUMENT (-1)

struct call {
	const struct rule *rule;
	struct fake_ids_table *table;
	pid_t pid;
	uint64_t arguments[CALL_ARGUMENTS];
	int64_t result;
};

enum call_action {
	CALL_CONTINUE,     /* the kernel makes the call */
	CALL_ANSWER,       /* it doesn't, and `result` is returned */
	CALL_STOP_AT_EXIT, /* it does, and `at_exit` follows if it succeeds */
};

/* A field that is an index into the arguments may be NO_ARGUMENT. */
struct rule {
	int number;
	enum id_kind kind;
	enum call_action (*at_entry)(struct call *call);
	void (*at_exit)(const struct call *call);

	/* Where the call has its file, and what else it takes. */
	struct operands {
		int folder, path, flags, data;
		bool no_follow;
	} at;

	/* If it has a mask, the call is stopped only if an argument has one of those bits. */
	struct condition {
		int argument;
		uint32_t mask;
		uint32_t value; /* or, if this is not 0, only if the argument equals it */
	} only;
};

struct rules {
	const struct rule *items;
	size_t count;
};

extern const struct rules ID_RULES, FILE_RULES;

/* Each that fits a call is followed, before any of those. They only ever let it continue. */
extern const struct rules COPY_UP_RULES;

/* Copies to or from an address in the caller's memory. Returns 0 or -EFAULT. */
static inline int call_copy(const struct call *call, uint64_t address, void *bytes, size_t size,
			    bool writes)
{
	/* NOLINTNEXTLINE(performance-no-int-to-ptr) */
	const struct iovec ours = { bytes, size }, theirs = { (void *)address, size };
	ssize_t done =
		(writes ? process_vm_writev : process_vm_readv)(call->pid, &ours, 1, &theirs, 1, 0);
	return done == (ssize_t)size ? 0 : -EFAULT;
}

static inline int call_read(const struct call *call, uint64_t address, void *bytes, size_t size)
{
	return call_copy(call, address, bytes, size, false);
}

static inline int call_write(const struct call *call, uint64_t address, const void *bytes,
			     size_t size)
{
	return call_copy(call, address, (void *)bytes, size, true);
}

static inline enum call_action call_answer(struct call *call, int64_t result)
{
	call->result = result;
	return CALL_ANSWER;
}
