/*
 * A job's files as tar archives. Each is packed and unpacked in a sandbox that has just the files
 * in `view`, so neither a job's links nor a node's archive can reach any other.
 */
#pragma once

#include "policy/options.h"

#define JOB_ARCHIVE_BYTES_MAX (1024 * MIB)

/* Writes all that can be read of `paths` to `fd`, apart from the files in `left`. */
int job_archive_pack(const struct setting_list *view, const struct strings *paths,
		     const struct strings *left, int fd, struct error *err);

/* Unpacks `fd` in the empty folder `tree`, and writes a list of its files to `list_fd`. */
int job_archive_unpack(const char *tree, int fd, int list_fd, struct error *err);

/* Writes the files that are new or changed since that list, apart from git's own, to `fd`. */
int job_archive_pack_changes(const char *tree, int list_fd, int fd, struct error *err);

/* Writes those over the originals. */
int job_archive_apply(const struct setting_list *view, int fd, struct error *err);
