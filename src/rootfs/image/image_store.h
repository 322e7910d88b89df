/*
 * The folder of images, for a program that changes it. Whoever adds an image holds a shared lock,
 * and the last to let go of it sweeps up: drafts that were cut off, and layers that no image names.
 */
#pragma once

#include "store/images.h"

#define IMAGE_STORE_RECORD "record" /* in a draft, beside its own IMAGES_LAYERS */

struct image_store {
	struct pool pool;
	const char *store, *path;
	struct ids ids;
	int fd;
	const char *draft;     /* relative to `fd`; or NULL */
	struct strings proven; /* the layers that the draft's source is known to have */
};

/* Unless it `creates`, a folder that is not there gives -ENOENT. Close it even on failure. */
int image_store_open(struct image_store *images, const char *store, const struct ids *ids,
		     bool creates, struct error *err);
void image_store_close(struct image_store *images);

/* The paths of all records, relative to `fd`. */
int image_store_list(struct image_store *images, struct strings *records, struct error *err);

/* Takes the lock, and makes the draft. */
int image_store_begin(struct image_store *images, struct error *err);

/* Moves the draft's layers and then its record into place. */
int image_store_commit(struct image_store *images, struct image_record *record, struct error *err);

/* Removes the draft, if any, lets go of the lock, and sweeps. Returns how many unnamed layers stay
 * because a sandbox uses them. */
int image_store_tidy(struct image_store *images, struct error *err);
