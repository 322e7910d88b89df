/*
 * What goes into a system copy. Nothing of the host's gets on the list unless everyone may read it,
 * along a way with no link: root's rights add nothing. Running out of memory shows in the pool.
 */
#pragma once

#include <sys/stat.h>

#include "base/ids.h"
#include "base/json.h"

struct system_entry {
	const char *path; /* clean */
	const char *text; /* a link's target, or a file's content; NULL for a copy of the host's */
	size_t size;      /* of `text` */
	struct stat st;   /* a character device is a whiteout */
	bool is_opaque;

	/* For write.c: whether to link it to the earlier copy's file, or to another path of this
	 * one. */
	bool is_unchanged;
	const char *first_path;
};

struct system_list {
	struct pool *pool;
	const char *task;             /* what the user is told while it is written */
	struct strings barred;        /* folders that stay out */
	struct system_entry *entries; /* a folder comes before what it holds */
	size_t count;
	json_t *places;           /* for each path, its index in `entries` */
	struct strings apt_lists; /* how the names of the kept sources' package lists begin */
};

static inline bool system_is_public_file(const struct stat *st)
{
	return S_ISREG(st->st_mode) && st->st_mode & S_IROTH;
}

/* The entry for a path, valid until the next is added; or NULL. */
struct system_entry *system_list_find(const struct system_list *list, const char *path);

/* Adds the host's entry, with the folders above it, if its type is among `types`. */
enum {
	SYSTEM_FILES = 1,
	SYSTEM_FOLDERS = 2,
	SYSTEM_LINKS = 4,
	SYSTEM_ALL = 7
};
void system_list_add(struct system_list *list, const char *path, unsigned types);

/* Adds an entry of any of those types, with all that lies in it. */
void system_list_add_tree(struct system_list *list, const char *path);

/* Adds a folder as SYSTEM_COPY_OUTLINE has it. */
void system_list_add_outline(struct system_list *list, const char *path);

/* Calls `add` for the host's paths that match, where only the last part may have wildcards. */
typedef void system_add_fn(struct system_list *list, const char *path);
void system_list_add_matching(struct system_list *list, const char *pattern, system_add_fn *add);

/* Reads a file of the host's, and says whether it could. */
bool system_list_read(struct system_list *list, const char *path, struct text *content);

/* Adds the host's file, with this for its content. */
void system_list_add_as(struct system_list *list, const char *path, const char *text, size_t size);

/* Adds a file or folder of root's, whatever the host has there, unless the list has one. */
void system_list_make(struct system_list *list, const char *path, mode_t mode, gid_t gid,
		      const char *text);

/* Fills an empty list. */
void system_list_choose(struct system_list *list, bool with_usr);

/*
 * Writes the entries into an empty folder. `earlier_fd` is an earlier copy to share unchanged files
 * with, or negative. A copy's own mtime is the moment before its list was made.
 */
int system_list_write(const struct system_list *list, const struct ids *ids, int folder_fd,
		      int earlier_fd, struct timespec began, struct error *err);
