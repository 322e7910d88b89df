/* Unpacks a tar archive, plain or compressed, in a jail. The archive is hostile. */
#pragma once

#include "rootfs/image/digest.h"
#include "rootfs/image/jail.h"

/* On a layer's folder: the size of its files, in decimal. */
#define UNPACK_BYTES_XATTR "user.hutch.bytes"

struct unpack_request {
	struct jail jail; /* but for its job */
	const char *label;
	uint64_t bytes_before; /* in the image's other layers */

	/* It may be a saved image, and not a layer. Unpacking stops if it proves to be a root. */
	bool may_be_saved;
};

struct unpack_result {
	struct digest diff_id;  /* of the archive without its compression */
	bool depends_on_lowers; /* as in `struct stack` */
	bool is_root;           /* and so no saved image */
};

int unpack(const struct unpack_request *unpacking, struct unpack_result *unpacked,
	   struct error *err);

/* The bytes that the unpacker counted in a layer. */
uint64_t unpack_size(int folder_fd, const char *layer);
