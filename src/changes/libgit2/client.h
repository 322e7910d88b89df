/*
 * hutch-review's side of hutch-libgit2, which is started when it is first needed. A bug in libgit2
 * may have put a sandbox in charge of that process, so its replies are hostile.
 *
 * If it fails, every call gives an empty answer until libgit2_check() has reported that. Call that
 * before acting on any answer.
 */
#pragma once

#include "base/error.h"
#include "changes/git_object.h"

/* Each adds to `patch`. */
void libgit2_diff(const struct text *old, const struct text *new, struct text *patch);
void libgit2_diff_binary(const struct text *old, const struct text *new, struct text *patch);

/* A three-way merge of text. Returns false for a conflict. */
bool libgit2_merge(const struct text *base, const struct text *ours, const struct text *theirs,
		   struct text *merged);

/* The objects folders of one repository. */
struct object_folders {
	struct strings paths; /* the host's, and then the layers' */
};

/* Its type is OBJECT_NONE unless it matches its hash. The caller frees it. */
struct object libgit2_read(const struct object_folders *folders, const struct object_id *id);

bool libgit2_host_has(const struct object_folders *folders, const struct object_id *id);

int libgit2_check(struct error *err);

/* Ends the processes. Call it before `folders` goes away, and before exit. */
void libgit2_stop(void);
