/*
 * Lowers: finished, read-only folders in the state folder, which roots are stacked from. Each is a
 * layer of an image, a copy of the system folders, or what set-up commands left. A run holds a lock
 * on those it uses, and a lasting sandbox names them in its metadata.
 */
#pragma once

#include "base/ids.h"

#define LOWERS_MAX 128 /* in one root, besides that of --setup */
#define LOWERS_KEY                                                                                 \
	"lower " /* before a number in the metadata; the value is relative to the store */

/* Returns a descriptor that keeps the lower from being removed, or a negative errno. */
int lowers_hold(const char *path);

/* Takes the name away at a stroke, and then frees the space. Returns 1 if so, and 0 if it is in
 * use. */
int lowers_remove(const char *store, const char *path, const struct ids *ids, struct error *err);

/* Whether it could be removed now. */
bool lowers_are_spare(const char *store, const char *path);
