/* An image as files in a folder: an OCI layout, or what `docker save` packs. All are hostile. */
#pragma once

#include "rootfs/image/document.h"

#define LAYOUT_INDEX "index.json"
#define LAYOUT_SAVED "manifest.json"
#define LAYOUT_DEPTH_MAX 4 /* of indexes within indexes */

struct layout_reader {
	int fd;
	bool is_saved; /* LAYOUT_SAVED describes it, and not LAYOUT_INDEX */

	/* If set, it is called to put each document's file there, before that is read. */
	int (*provide)(void *context, const struct blob *blob, bool is_manifest, struct error *err);
	void *context;
};

/* Afterwards the configuration has a digest. */
int layout_describe(struct pool *pool, const struct layout_reader *layout,
		    const struct image_selector *selector, struct description *image,
		    struct error *err);

/* Checks the size and the digest, if the blob has them. The caller owns the result. */
int layout_open_blob(int layout_fd, const struct blob *blob, struct error *err);
