/* The owners that files seem to have. Only regular files and folders can keep one. */
#pragma once

#include "rootfs/sudo/fake_ids.h"

#define OWNER_TEXT_MAX sizeof("4294967294:4294967294")

/* Reads "UID:GID". */
bool owner_parse(const char *bytes, size_t size, struct owner *owner);

/* Whether one is recorded. If not, it is root. */
bool owner_load(const char *path, bool follows, struct owner *owner);

/* Succeeds without a trace where the file can't keep it. */
int owner_save(const char *path, bool follows, struct owner owner);
