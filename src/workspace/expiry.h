/* Removes old records, and then all that no record, run or snapshot needs. */
#pragma once

#include "workspace/store.h"

/* Removes the manifests that have been superseded. The store is locked. */
void expiry_drop_manifests(struct store *store);

/* Adds to what has been stored since the last sweep, and sweeps if that is much, or long ago. */
void expiry_note(const char *state_folder, uint64_t stored_bytes);

/*
 * Applies the bounds to all stores that are not in use, and `age_ms` too unless it is 0. Returns
 * the bytes that this frees.
 */
uint64_t expiry_sweep(const char *state_folder, uint64_t age_ms, bool is_dry);
