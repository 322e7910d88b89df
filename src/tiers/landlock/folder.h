/*
 * The host folder that holds such a sandbox's private home, temp folder and guide. It belongs to
 * the command's user, and is locked for as long as its run lasts.
 */
#pragma once

#include "init/identity.h"

#define PRIVATE_FOLDER_PREFIX "hutch-run."

/* Makes it, with the layout's private folders, files and links, which all lie in it. Returns the
 * descriptor that holds the lock. */
int private_folder_make(const char *folder, const struct layout *layout,
			const struct identity *identity, struct error *err);

/* Returns a negative errno on failure. */
int private_folder_remove(const char *folder);

/* Removes those beside `folder` whose runs are over. */
void private_folder_sweep(const char *folder);
