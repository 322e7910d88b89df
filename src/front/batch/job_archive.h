/*
 * A job's files as tar archives. Each is packed and unpacked in a sandbox that has just those
 * files, so neither a job's links nor a node's archive can reach any other.
 */
#pragma once

#include "front/batch/task_spec.h"

#define JOB_ARCHIVE_BYTES_MAX (1024 * MIB)

/* Writes all that the job could read to `fd`; but of `own_files`, only those that a grant names. */
int job_archive_pack(struct task_spec *spec, const struct strings *own_files, int fd,
		     struct error *err);

/* Unpacks `fd` in the empty folder `tree`, and writes a list of its files to `list_fd`. */
int job_archive_unpack(const char *tree, int fd, int list_fd, struct error *err);

/* Writes the files that are new or changed since that list, apart from git's own, to `fd`. */
int job_archive_pack_changes(const char *tree, int list_fd, int fd, struct error *err);

/* Writes those over the originals. */
int job_archive_apply(const struct task_spec *spec, int fd, struct error *err);
