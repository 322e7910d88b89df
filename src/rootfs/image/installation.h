/* An image that is on its way into the store. */
#pragma once

#include "rootfs/image/image_store.h"
#include "rootfs/image_source.h"

struct installation {
	struct image_store *image_store;
	struct image_source source;
	const char *platform;
	const char *name;        /* to file it under; NULL for the source's */
	bool takes_own_name;     /* failing that, the one that an archive or a layout gives it */
	struct strings suspects; /* folders that a sandbox may have written to */
};
