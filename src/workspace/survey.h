/*
 * The survey: brings a manifest up to date with the shared folders, and sorts each path in them as
 * secret, host-run, part of a repository, or ordinary. A folder is listed again only if its ctime,
 * or that of a file in it, has changed. All that is found is hostile, and no link is followed.
 */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "workspace/store.h"

/* Of a host-run file, a ref or a file with tokens, whose meaning matters. */
#define SURVEY_READ_BYTES_MAX (16 * MIB)

/* A file that has gone from its place, and may turn up in another. */
struct departure {
	uint64_t inode;
	int64_t mtime_ns;
	uint32_t flags;
};

struct survey {
	struct store store;
	struct manifest manifest;
	uint64_t manifest_id; /* that it was loaded from or saved as; or 0 */

	const char *workspace;  /* never taken for an ignored folder; or NULL */
	struct strings skipped; /* folders that are not entered */
	bool keeps;             /* checkpoints are made, as against under --cow */
	bool is_during_run;     /* no file leaves the checkpoint, and none joins it but new ones */
	bool opens_up;          /* a folder of ours that is closed gets its owner's rights back */
	bool (*is_cancelled)(void); /* or NULL */

	atomic_bool lacks_rights; /* for something that it has found */
	atomic_bool has_changed;  /* since it was loaded or saved */
	uint64_t left_out_bytes;  /* for want of room, no larger file is kept; or 0 */
	uint64_t stored_bytes;    /* by checkpoints so far */
	struct text departures;   /* an array, since the last survey_attribute() */
	pthread_mutex_t lock;     /* for that, and for an error, among threads */
};

#define SURVEY_CLOSED ((struct survey){ .store = { .fd = -1 }, .lock = PTHREAD_MUTEX_INITIALIZER })

/* survey.c */

/* Loads the latest manifest of the store, which is open, if it has one. */
int survey_load(struct survey *survey, struct error *err);
void survey_close(struct survey *survey);

/* Makes these the roots, with the flags of the same index. With NULL, it opens those that it has.
 */
int survey_set_roots(struct survey *survey, const struct strings *paths, const uint32_t *flags,
		     struct error *err);

/* Has these paths count as host-run. If they differ from the last, the folders are updated. */
int survey_set_named(struct survey *survey, const struct strings *named, struct error *err);

/* Looks at the dirty folders, or with `is_full` for changes in all, and judges what is new. */
int survey_update(struct survey *survey, bool is_full, struct error *err);

/* Says who has changed what the updates found. Without `find_author`, it was the user. */
typedef uint32_t survey_author_fn(void *context, const struct folder *folder,
				  const struct file *file);
void survey_attribute(struct survey *survey, survey_author_fn *find_author, void *context);

/* Saves the manifest if it has changed. The store is locked. */
int survey_save(struct survey *survey, struct error *err);

/* The content of a regular file, or the target of a link. */
int survey_read(const struct folder *folder, const char *name, size_t limit, struct text *text);

/* Opens a folder with no link on the way. Returns a negative errno on failure. */
int survey_open_folder(const struct folder *folder, int flags);

/* Gives a folder of ours its owner's rights back. Returns false if that changes nothing. */
bool survey_open_up(int folder_fd);

/* For the threads of one pass: keeps the first failure in `err`, whose code is 0 at first. */
void survey_fail(struct survey *survey, struct error *err, int code, const char *action,
		 const char *path);

/* walk.c: names and ctimes. Sets `*has_listed` if a folder was listed. */
int walk_folders(struct survey *survey, bool is_full, bool *has_listed, struct error *err);

/* Whether a file in a bulk folder is listed all the same. */
bool walk_is_notable(const struct survey *survey, const struct entry *entry);

/* bulk.c: marks the ignored folders, and the large ones among them. Returns 1 if one needs listing.
 */
int bulk_choose(struct survey *survey, struct error *err);

/* contents.c: reads what is new, for secrets; and with `stores`, into a pack. */
int contents_read(struct survey *survey, bool stores, struct error *err);
