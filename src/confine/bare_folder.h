/*
 * The host folder that holds a bare sandbox's private home, temp folder and guide. It belongs to
 * the command's user, and is locked for as long as its run lasts.
 */
#pragma once

#include "confine/identity.h"

#define BARE_FOLDER_PREFIX "hutch-run."

/* Makes it, with the layout's private folders, files and links, which all lie in it. Returns the
 * descriptor that holds the lock. */
int bare_folder_make(const char *folder, const struct layout *layout,
		     const struct identity *identity, struct error *err);

/* Returns a negative errno on failure. */
int bare_folder_remove(const char *folder);

/* Removes those beside `folder` whose runs are over. */
void bare_folder_sweep(const char *folder);
