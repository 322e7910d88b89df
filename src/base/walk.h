/*
 * Walks and copies trees that a sandbox may have written. No link is ever followed, the depth has a
 * bound, and a path may be longer than PATH_MAX.
 */
#pragma once

#include "base/json.h"
#include "base/tree.h"

struct walk_entry {
	int folder_fd; /* that holds it */
	const char *name;
	const char *path; /* the top's path, and the names from there */
	struct stat st;
	int depth; /* 0 for the top */

	/*
	 * A second tree can lie beneath the first, and shows where that has nothing, as in an
	 * overlay. Whatever we may not read of it is passed over.
	 */
	int lower_fd;  /* its folder in the place of `folder_fd`; or negative */
	bool is_lower; /* this entry is from that tree */
};

/* Where a walk starts. Its `st` is left empty. */
static inline struct walk_entry walk_top(int folder_fd, const char *name, const char *path)
{
	return (struct walk_entry){ folder_fd, name, path, .lower_fd = -1 };
}

/* To go deeper, it calls walk_folder() for the entry. */
typedef int walk_visit_fn(const struct walk_entry *entry, void *context, struct error *err);

/* Visits what a folder holds, by name, until a visit fails. What has vanished is passed over. */
int walk_folder(const struct walk_entry *folder, walk_visit_fn *visit, void *context,
		struct error *err);

struct walk_copier {
	/* Optional. What it turns down is left out, with all that it holds. */
	bool (*wants)(const struct walk_entry *entry, void *context);

	/* Gives a copy its attributes; a folder once it is full. Returns a negative errno on
	 * failure. */
	int (*finish)(const struct walk_entry *entry, int to_fd, const char *name, void *context);

	void *context;
	bool keeps_hard_links;
};

/* Copies a tree into the folder `to_fd`, with the top's path for its name. See tree_copy_file(). */
int walk_copy(const struct walk_entry *top, int to_fd, const struct walk_copier *copier,
	      struct error *err);

/*
 * For keeping hard links: the path that this file had when `seen`, a JSON object, was first told of
 * it. NULL if that is now, or if it has only one name.
 */
const char *walk_first_path(json_t *seen, const struct stat *st, const char *path);

/* Returns whether the file has been copied beneath `top_fd` under another name, and now has this
 * one too, in `to_fd`. */
bool walk_link_to_earlier(json_t *seen, const struct walk_entry *entry, int top_fd, int to_fd);

/* Adds the space that a tree takes. Returns a negative errno if some of it can't be read. */
int walk_add_size(int folder_fd, const char *name, uint64_t *bytes);

/* The same, where what can't be read counts for nothing. */
uint64_t walk_size(int folder_fd, const char *name);
