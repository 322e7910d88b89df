/* What a job becomes for another machine, where its files lie in a tree at their paths inside. */
#pragma once

#include "front/batch/job.h"

#define TASK_SPEC_VERSION 1
#define TASK_SPEC_BYTES_MAX (64 * MIB)
#define TASK_SPEC_MEMORY_MIB 512 /* for a job that sets no limit */

struct task_spec {
	struct policy policy;     /* its pool holds the lists too */
	struct setting_list view; /* gives a sandbox here the job's files, and no more */
	struct strings shared;    /* the paths of those inside */
	struct strings sources;   /* on the host, one for each of `shared` */
	json_t *json;             /* for the node. It holds the job's secrets */
};

#define AUTO_TASK_SPEC __attribute__((cleanup(task_spec_free)))

/* Reads hutch.yaml, and refuses what only this machine could give. Free it even after a failure. */
int task_spec_make(struct task_spec *spec, const struct job *job, uint64_t output_bytes,
		   struct error *err);

void task_spec_free(struct task_spec *spec);
