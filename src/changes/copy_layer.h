/*
 * Copies layers as faithfully as a system's files need: owners, hard links and attributes. No file
 * is ever linked to its original, since a sandbox would see the count of names. Each function
 * returns a negative errno on failure.
 */
#pragma once

#include "base/walk.h"
#include "store/sealed.h"

struct copier {
	int top_fd;   /* of the new layer; an entry's path starts there */
	json_t *seen; /* for hard links */
};

/* As against hutch's own records, and the work folders of overlays. `depth` is 1 at a layer's top.
 */
bool copy_is_content(const struct walk_entry *entry);

/* Anything but a folder. */
int copy_file(struct copier *copier, const struct walk_entry *entry, int to_fd);

/* For a folder, once it is full. */
int copy_attributes(const struct walk_entry *entry, int to_fd);

/* Tells overlayfs of a new folder. Without an origin, one that lies over no other shows its
 * whiteouts. */
int copy_mark_folder(int fd, bool is_opaque, bool has_origin);

struct flattening {
	int upper_fd; /* a layer above the sealed ones; or -1 */
	const struct sealed *sealed;
	size_t count; /* of those, from the top */
	bool is_only_workspace;
};

/* Writes the content of one layer that shows what these do together. */
int copy_flattened(const struct flattening *layers, int to_fd);
