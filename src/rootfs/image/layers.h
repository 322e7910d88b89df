/*
 * Gives an image its unpacked layers. One is filed under the digest of its content, and so serves
 * every image that has it. One that depends on those below it is filed under their digests as well.
 */
#pragma once

#include "rootfs/image/document.h"
#include "rootfs/image/image_store.h"

/* The path of the image's layer `index`, in the draft, or in the store if it is proven; or NULL. */
const char *layers_find(struct image_store *images, const struct strings *diff_ids, size_t index);

/* Unpacks those that are missing into the draft. `names` is for the record. */
int layers_provide(struct image_store *images, int layout_fd, const struct description *image,
		   struct strings *names, struct error *err);

/* The same for an archive that is a whole root, with no digest to hold it to. */
int layers_provide_root(struct image_store *images, int archive_fd, struct image_record *record,
			struct error *err);
