/*
 * A manifest lists the shared folders as they were at one moment: each path's identity and ctime,
 * what kind of path it is, and where the store has its content. It is the survey's memory, and a
 * checkpoint. Names in it are hostile. No I/O.
 */
#pragma once

#include <limits.h>
#include <sys/stat.h>

#include "base/cursor.h"
#include "base/pool.h"
#include "base/util.h"

#define MANIFEST_FORMAT_VERSION 1
#define MANIFEST_BYTES_MAX (4096 * MIB)

/* Git can't work in a folder whose path is longer, so none is entered. */
#define MANIFEST_PATH_BYTES_MAX 3800

enum entry_flag {
	ENTRY_RACY =
		1 << 0, /* it was read in the tick of its ctime, so may differ with that the same */

	/* Of a file. */
	ENTRY_KEPT = 1 << 1,   /* `content` is its own, and not that of an earlier version */
	ENTRY_UNREAD = 1 << 2, /* its content has yet to be judged */
	ENTRY_SECRET = 1 << 3,
	ENTRY_TOKENS = 1 << 4, /* parts of it are secret */
	ENTRY_HOST_RUN = 1 << 5,
	ENTRY_REF = 1 << 6, /* it tells where a repository's history ends */
	ENTRY_OWN = 1 << 7, /* a command wrote it, or made this git folder */

	/* Of a folder. */
	ENTRY_GIT = 1 << 8,       /* git would take it for a git folder */
	ENTRY_IN_GIT = 1 << 9,    /* it is one, or lies in one */
	ENTRY_PACKAGES = 1 << 10, /* it is, or lies in, a folder such as node_modules */
	ENTRY_PACKAGE = 1 << 11,  /* it is, or lies in, an installed package there */
	ENTRY_IGNORED = 1 << 12,  /* by git, and it holds nothing that git tracks */
	ENTRY_BULK = 1 << 13,     /* its ordinary files are neither listed nor kept */
	ENTRY_CLOSED = 1 << 14,   /* it can't be read; the lists are from when it could */
	ENTRY_SKIPPED = 1 << 15,  /* it is not entered */

	/* Of a host-run file that is still in its place, though the watch has not let it pass. */
	ENTRY_SUSPECT = 1 << 16,

	ENTRY_OF_RUN = 1 << 17, /* the file changed while a run was at work, whoever changed it */

	/* These are not saved. */
	ENTRY_FRESH = 1 << 24,   /* changed, by someone who has yet to be told */
	ENTRY_USERS = 1 << 25,   /* changed during the run, while the sandbox wrote nothing */
	ENTRY_PASSED = 1 << 26,  /* the watch has nothing against it */
	ENTRY_WEIGHED = 1 << 27, /* the watch has asked whether it needs a cover */
	ENTRY_NEWLY_KEPT = 1 << 28,
	ENTRY_NEW = 1 << 29,      /* the folder has appeared since the run began */
	ENTRY_DOUBTFUL = 1 << 30, /* it is taken for a command's own only while this run lasts */
	ENTRY_SAVED_FLAGS = ENTRY_FRESH - 1,
};

/* Bytes in one of the store's packs. A pack of 0: there are none. */
struct content {
	uint64_t pack, offset, size;
};

/* As it is saved, followed by the name. A mode of 0 stands for no such path. */
struct entry {
	uint64_t inode, size; /* of a folder: the bytes in its own files */
	int64_t ctime_ns;
	int64_t mtime_ns; /* of a folder: when it was listed */
	struct content content;
	uint32_t mode, flags, uid, gid;
	uint32_t links; /* of a folder: how many files it has, listed or not */
	uint32_t name_size;
};

struct file {
	struct entry entry;
	const char *name;
};

struct folder {
	struct entry entry;
	struct manifest_root *root;
	struct folder *parent;   /* NULL at the root */
	struct file *files;      /* all that is no folder, by name */
	struct folder **folders; /* by name */
	size_t file_count, folder_count;
	size_t index; /* among its parent's */
	char *names;  /* of the files, unless they lie in the manifest's text */
	int watch;    /* inotify's number for it, or 0 */
	bool is_dirty;
	const char *name, *below; /* parts of the path; the second is relative to the root */
	char path[];
};

enum root_flag {
	ROOT_PROJECT = 1 << 0, /* its secrets are hidden, and a checkpoint takes all of it */
	ROOT_SHALLOW = 1 << 1, /* too broad to be one project: only its top is looked at */
};

struct manifest_root {
	struct manifest_root *next;
	struct folder *top;
	uint32_t flags;
	int fd;       /* or negative */
	long fs_type; /* as statfs() gives it */
};

struct manifest {
	struct text text; /* that it was read from */
	uint64_t rules_stamp;
	struct strings named; /* host-run paths that config or a link names */
	struct manifest_root *roots;
	struct pool pool;
};

#define AUTO_MANIFEST __attribute__((cleanup(manifest_free)))

void manifest_free(struct manifest *manifest);

/* Takes the text over. Returns -EINVAL if it is damaged, and -EPROTO if it is of a later version.
 */
int manifest_parse(struct manifest *manifest, struct text *text);
void manifest_write(const struct manifest *manifest, struct text *out);

/* Each returns NULL for want of memory. The folder is dirty, and not yet among its parent's. */
struct manifest_root *manifest_add_root(struct manifest *manifest, const char *path,
					uint32_t flags);
struct folder *folder_new(struct folder *parent, const char *name);
void folder_free(struct folder *folder);

/* Each returns NULL if there is none. They take NULL for the folder too. */
struct file *folder_file(const struct folder *folder, const char *name);
struct folder *folder_child(const struct folder *folder, const char *name);
struct folder *manifest_folder(const struct manifest *manifest, const char *path);
struct file *manifest_file(const struct manifest *manifest, const char *path);

/* A file's or a folder's, or one with a mode of 0. */
struct entry manifest_entry(const struct manifest *manifest, const char *path);

/* Goes through all folders, each before those in it. Starts from NULL, and ends with it. */
struct folder *manifest_next(const struct manifest *manifest, const struct folder *folder);

/* NOLINTBEGIN(bugprone-macro-parentheses): the first argument is declared */
#define FOR_EACH_FOLDER(name, manifest)                                                            \
	for (struct folder *name = NULL; (name = manifest_next(manifest, name));)
#define FOR_EACH_FILE(name, holder)                                                                \
	for (struct file *name = (holder)->files;                                                  \
	     name && name < (holder)->files + (holder)->file_count; name++)
/* NOLINTEND(bugprone-macro-parentheses) */

/* The innermost git folder that is or holds this one; or NULL. */
const struct folder *folder_git(const struct folder *folder);

static inline bool folder_has(const struct folder *folder, uint32_t flags)
{
	return folder && (folder->entry.flags & flags);
}

static inline bool entry_has_content(const struct entry *entry)
{
	return S_ISREG(entry->mode) || S_ISLNK(entry->mode);
}

/* No command can set a ctime, so this tells one state of a file from the next. */
static inline bool entry_is_same(const struct entry *a, const struct entry *b)
{
	return a->inode == b->inode && a->ctime_ns == b->ctime_ns && a->mode == b->mode &&
	       (S_ISDIR(a->mode) || a->size == b->size);
}

struct entry entry_of(const struct stat *st);

/* An entry as it is saved. The second returns the name, or NULL. */
void entry_write(struct entry entry, const char *name, struct text *out);
const char *entry_read(struct cursor *in, struct entry *entry);

struct file_path {
	char text[PATH_MAX + NAME_MAX];
};

struct file_path folder_path(const struct folder *folder, const char *name);
