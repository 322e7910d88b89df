/*
 * The folder of images, for a program that changes it. Whoever adds an image holds a shared lock,
 * and the last to let go of it sweeps up: drafts that were cut off, and layers that no image names.
 */
#pragma once

#include "store/images.h"

#define SHELF_RECORD "record" /* in a draft, beside its own IMAGES_LAYERS */

struct shelf {
	struct pool pool;
	const char *store, *path;
	struct ids ids;
	int fd;
	const char *draft;     /* relative to `fd`; or NULL */
	struct strings proven; /* the layers that the draft's source is known to have */
};

/* Unless it `creates`, a folder that is not there gives -ENOENT. Close it even on failure. */
int shelf_open(struct shelf *shelf, const char *store, const struct ids *ids, bool creates,
	       struct error *err);
void shelf_close(struct shelf *shelf);

/* The paths of all records, relative to `fd`. */
int shelf_list(struct shelf *shelf, struct strings *records, struct error *err);

/* Takes the lock, and makes the draft. */
int shelf_begin(struct shelf *shelf, struct error *err);

/* Moves the draft's layers and then its record into place. */
int shelf_commit(struct shelf *shelf, struct image_record *record, struct error *err);

/* Removes the draft, if any, lets go of the lock, and sweeps. Returns how many unnamed layers stay
 * because a sandbox uses them. */
int shelf_tidy(struct shelf *shelf, struct error *err);
