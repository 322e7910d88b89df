/* A file as E2B's EntryInfo, with the metadata that it keeps in extended attributes. */
#pragma once

#include "front/envd/request.h"

#define ENTRY_ATTRIBUTE_PREFIX "user.e2b."

/* Returns NULL and sets errno if there is no such file. A link has the type of its target.
 * `names` is NULL, or an object that keeps users' and groups' names for later calls. */
json_t *entry_describe(const char *path, json_t *names);

/* Or NULL if it has none. */
json_t *entry_metadata(const char *path);

/* The names in a folder, sorted. base/tree.h needs openat2(), which a sandbox lacks. */
int entry_list(struct pool *pool, const char *folder, struct strings *names);

/* Makes the folders on the way to `path`, and that too, as the user's. */
int entry_make_folders(struct request *request, const char *path, struct error *err);

/* Under sudo, makes a file the user's. */
int entry_give(const struct request *request, const char *path);
