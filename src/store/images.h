/*
 * Images in the state folder. Each range of ids has a folder of its own, which holds:
 *
 *   layers/   the unpacked layers, each a lower
 *   names/    a record for each image, which is written last and makes it exist
 *   drafts/   what a pull or an import is still working on
 */
#pragma once

#include "base/ids.h"
#include "base/records.h"

#define IMAGES_LAYERS "layers"
#define IMAGES_NAMES "names"
#define IMAGES_DRAFTS "drafts"

#define IMAGES_FORMAT_VERSION "1"

struct image_record {
	const char *name;      /* a full name, or a resolved path */
	const char *id;        /* the digest of its configuration, or of its one layer */
	const char *digest;    /* by which its registry or layout knows it; or "" */
	const char *platform;  /* or "" */
	const char *stamp;     /* of the path as it was imported; or "" */
	const char *added;     /* in UTC, as RFC 3339 spells it */
	struct strings layers; /* names in IMAGES_LAYERS, the topmost first */
	struct strings env;
};

const char *images_folder(struct pool *pool, const char *store, const struct ids *ids);

/* Where the record of the image with this name lies, relative to that folder. */
const char *images_record_path(struct pool *pool, const char *name);

int images_parse(struct pool *pool, const struct text *text, struct image_record *record,
		 struct error *err);

/* Gives -ENOENT if there is none. */
int images_load(struct pool *pool, int folder_fd, const char *path, struct image_record *record,
		struct error *err);

int images_save(int folder_fd, const char *name, const struct image_record *record,
		struct error *err);
