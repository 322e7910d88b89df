/* What one run changed, or one undo: each path's entry before and after. */
#pragma once

#include "base/path.h"
#include "workspace/git_files.h"
#include "workspace/run.h"

#define RECORD_FORMAT_VERSION 1

enum change_flag {
	CHANGE_IGNORED = 1 << 0,  /* by git, as the rules were before the run */
	CHANGE_LEFT_OUT = 1 << 1, /* a folder whose files no checkpoint has. Each `size` counts
				     them, and each content's is a sum over its packages */
};

/* Either both sides are folders or neither is, so a file that gave way to one is two changes. */
struct path_change {
	const char *path;
	const char *git_dir; /* the innermost that is or holds it; or NULL */
	struct entry old, new;
	uint32_t flags;
};

struct record {
	struct pool pool;
	struct text text; /* that it was read from */
	const char *label;
	int64_t time_ns;
	bool is_whole; /* of an undo: it took the whole run back, and was not cut off */
	struct path_change *changes; /* a folder comes before what it holds */
	size_t count;
};

#define AUTO_RECORD __attribute__((cleanup(record_free)))

/* record.c */

void record_free(struct record *record);

/* Copies the paths. */
void record_add(struct record *record, struct path_change change);

/* Takes the text over. Returns -EINVAL if it is damaged, and -EPROTO if it is of a later version.
 */
int record_unpack(struct record *record, struct text *text);
void record_pack(const struct record *record, struct text *out);

/* `kind` is STORE_RUNS or STORE_UNDONE. */
int record_load(struct record *record, const struct store *store, const char *kind, uint64_t id,
		struct error *err);
int record_save(const struct record *record, const struct store *store, const char *kind,
		uint64_t id, struct error *err);

static inline bool path_change_is_folder(const struct path_change *change)
{
	return S_ISDIR(change->old.mode) || S_ISDIR(change->new.mode);
}

static inline enum git_file path_change_role(const struct path_change *change)
{
	return change->git_dir ? git_file_role(path_below(change->path, change->git_dir), false)
			       : GIT_FILE_OTHER;
}

/* How many files have changed outside git's folders. */
size_t record_count_files(const struct record *record);

/* compare.c */

/* Adds what differs where `run` could have changed it. Adds nothing if there is nothing to undo. */
void record_compare(struct record *record, const struct store *store, const struct run *run,
		    const struct manifest *before, const struct manifest *after);

/* Whether two of git's indexes list the same, whatever they remember of the files' times.
 * `with_trees`: and name the same tree objects, which an undo may remove. */
bool compare_indexes(const struct text *a, const struct text *b, bool with_trees);
