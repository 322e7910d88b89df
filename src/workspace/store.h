/*
 * The checkpoints of one project, in workspaces/DIGEST of the state folder:
 *
 *   manifest-ID      the folders at one moment; the latest is what the survey starts from
 *   running-ID       a run that has not been recorded yet, locked while it lives
 *   runs/ID          what a run changed
 *   packs/ID         the contents that one checkpoint added, end to end
 *   undone/ID        what has been undone of that
 *   snapshots/DIGEST a link to the manifest in a lasting sandbox's snapshot
 *   answers          what agents remember inside
 *   trusted          the refs and the settings that the user has had
 *   unreported            findings that no one has heard, since hutch was killed
 *
 * An ID is a time in nanoseconds, as 16 hexadecimal digits. Whoever changes any of it holds a lock
 * on the folder. Each file is renamed into place whole, or is not named by another until it is.
 */
#pragma once

#include "workspace/manifest.h"

#define STORE_ALL "workspaces"
#define STORE_MANIFEST "manifest-"
#define STORE_RUNNING "running-"
#define STORE_RUNS "runs/"
#define STORE_PACKS "packs/"
#define STORE_SNAPSHOTS "snapshots/"
#define STORE_UNDONE "undone/"
#define STORE_ANSWERS "answers"
#define STORE_TRUSTED "trusted"
#define STORE_UNREPORTED "untold"

struct store {
	struct pool pool;
	const char *state_folder, *top, *path;
	int fd;
	uint64_t last_id;
	bool has_no_runs; /* as a listing has shown, since it was locked */
};

#define AUTO_STORE __attribute__((cleanup(store_close)))
#define STORE_CLOSED ((struct store){ .fd = -1 })

struct store_name {
	char text[48];
};

struct store_name store_name(const char *kind, uint64_t id);

/* A file name that stands for a path and some bytes. */
const char *store_digest(struct pool *pool, const char *path, const struct text *bytes);

/* Opens and locks the store of the folder `top`. Without `creates`, a missing one gives -ENOENT. */
int store_open(struct store *store, const char *state_folder, const char *top, bool creates,
	       struct error *err);
void store_close(struct store *store);

int store_lock(struct store *store, struct error *err);
void store_unlock(const struct store *store);

/* Later than any before it, even if the clock has been set back. */
uint64_t store_new_id(struct store *store);

/* The ids of one kind of file, the earliest first, and then 0. NULL on failure. */
uint64_t *store_list(struct store *store, struct pool *pool, const char *kind, struct error *err);

/* Replaces a file at a stroke, and makes its folder if need be. */
int store_save(const struct store *store, const char *name, const struct text *text,
	       struct error *err);

/* Creates a file for writing, likewise. Returns a negative errno on failure. */
int store_create(const struct store *store, const char *name);

/* Keeps some bytes in a pack of their own, as the content of `entry`. */
int store_add(struct store *store, const struct text *text, struct entry *entry, struct error *err);

/* Reads a whole file of the store, or one with an absolute path. */
int store_load(const struct store *store, const char *name, struct text *text, struct error *err);

/* Words the -EINVAL or -EPROTO of a parser. Returns `status`. */
int store_blame(const struct store *store, const char *name, int status, struct error *err);

/* Damage gives -EINVAL. */
int store_load_manifest(const struct store *store, const char *name, struct manifest *manifest,
			struct error *err);

/* Each returns a negative errno on failure, and -ENODATA for an entry whose content is not kept. */
int store_read(const struct store *store, const struct entry *entry, size_t limit,
	       struct text *text);
int store_copy_out(const struct store *store, const struct entry *entry, int to_fd);

/* Whether two entries are known to have the same content. */
bool store_same_content(const struct store *store, const struct entry *a, const struct entry *b);

/* Whether the bytes at `offset` of `fd` are those of `content`. */
bool store_holds(const struct store *store, struct content content, int fd, uint64_t offset);

/* Shares blocks where the file system can. Gives -ENODATA if the source ends early. */
int store_copy_range(int from_fd, uint64_t from, int to_fd, uint64_t to, uint64_t size);
