/* What a job becomes for another machine, where its files lie in a tree at their paths inside. */
#pragma once

#include "front/batch/job.h"

#define ORDER_VERSION 1
#define ORDER_BYTES_MAX (64 * MIB)
#define ORDER_MEMORY_MIB 512 /* for a job that sets no limit */

struct order {
	struct policy policy;
	struct setting_list view;        /* gives a sandbox here the job's files, and no more */
	struct strings shared, writable; /* paths inside */
	struct strings sources;          /* on the host, one for each of `shared` */
	json_t *json;                    /* it holds the job's secrets */
};

#define AUTO_ORDER __attribute__((cleanup(order_free)))

/* Reads hutch.yaml, and refuses what only this machine could give. Free it even after a failure. */
int order_make(struct order *order, const struct job *job, uint64_t output_bytes,
	       struct error *err);

/* Adds each path at which the job would see that file, unless a grant names the file itself. */
void order_find_unnamed(struct order *order, const char *file, struct strings *paths);

void order_free(struct order *order);
