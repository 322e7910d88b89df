/*
 * Puts files in a folder that a sandbox may be changing meanwhile. No link is followed, and each
 * file arrives whole, by a rename. Each function returns a negative errno on failure.
 */
#pragma once

#include "workspace/store.h"

/* Opens the folder that holds `path`. With `creates`, missing ones are made like the one above. */
int place_open_parent(const char *path, bool creates);

/* With the entry's type, mode and owner. The content is `text`, or else the entry's in the store.
 */
int place_file(int folder_fd, const char *name, const struct entry *entry, const struct text *text,
	       const struct store *store);

/* Gives an open file or folder the entry's mode; and as root, its owner. */
int place_attributes(int fd, const struct entry *entry);
