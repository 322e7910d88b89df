/* What `hutch diff` prints of a review. */
#pragma once

#include "changes/patch.h"
#include "changes/review.h"

/* show.c: the files. */

/* Whether it gets a patch of its own. */
static inline bool show_is_listed(const struct change *change)
{
	return change->is_chosen && change_is_shown(change) &&
	       (!change->ignored || change->risk || change->is_conflict);
}

/* Returns false if it is too large, or unreadable. */
bool show_read_side(struct patch_side *side, int root_fd, const char *path, const struct stat *st);

/*
 * The patch of a merged file leads to the merge. That of a conflict starts from the base, if it
 * can. Returns false if a side is too large, or unreadable.
 */
bool show_read_sides(struct review *review, const struct change *change, struct patch_sides *sides);

void show_change(struct review *review, const struct change *change,
		 const struct patch_style *style);
struct patch_size show_count(struct review *review, const struct change *change);

/* One file, for --stat and for --json. */
const char *show_stat_line(struct pool *pool, const char *status, struct patch_size size,
			   const char *name);
json_t *show_describe(const char *name, mode_t old, mode_t new, struct patch_size size);

/* log.c: refs, commits and what is staged. */

void log_print(struct review *review, const struct patch_style *style, bool is_brief);
json_t *log_describe_refs(struct review *review);
json_t *log_describe_staged(struct review *review);
