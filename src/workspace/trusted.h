/*
 * What the user has had while no run was at work: the values of refs, and the contents of host-run
 * files. A commit that a command has made is not among them, so no later run can check a setting
 * out of it unnoticed. It lies in the store as a map, from the path of each ref's file to its text,
 * and from each content's digest to nothing.
 */
#pragma once

#include "base/records.h"
#include "workspace/survey.h"

/* Adds what has just joined the checkpoint. The store is locked. */
int trusted_update(const struct survey *survey, struct error *err);

/* The caller frees it. NULL if it can't be read. */
json_t *trusted_load(const struct store *store);

const char *trusted_key(struct pool *pool, const char *path, mode_t mode,
			const struct text *content);
