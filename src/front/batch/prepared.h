/* The prepared sandboxes of a batch, one for each policy that its jobs repeat. */
#pragma once

#include <hutch.h>
#include <stdbool.h>

#include "front/batch/table.h"

#define PREPARED_POLICIES_MAX 8

struct prepared_set {
	struct prepared_entry {
		struct key key;           /* of a policy, without its variables */
		hutch_prepared *prepared; /* NULL until its second job */
	} entries[PREPARED_POLICIES_MAX];
	size_t next; /* the entry to try first for a new policy */
	unsigned spares;
};

/* As hutch_run(), which it falls back to. */
int prepared_set_run(struct prepared_set *set, const hutch_policy *policy,
		     const char *const *command, hutch_process **process);

/* Cancels the jobs that still run. */
void prepared_set_close(struct prepared_set *set);
