/* Extracts the members of an archive into a layer, in the form that overlayfs reads. */
#pragma once

#include <archive.h>

#include "rootfs/image/member.h"
#include "rootfs/image/stack.h"

#define EXTRACT_BYTES_MAX (64 * KIB * MIB) /* of an image, unpacked */
#define EXTRACT_MEMBERS_MAX 4000000        /* in a layer */

enum extract_owners {
	OWNERS_KEPT,  /* the namespace has the image's ids */
	OWNERS_NOTED, /* in IDS_OWNER_ATTRIBUTE */
	OWNERS_NONE,  /* nor modes: these are files for hutch to read */
};

struct extractor {
	struct stack stack;
	enum extract_owners owners;
	uint64_t bytes, bytes_max;

	struct pool pool;
	struct strings devices; /* which were left out */
	struct folder_time *folders;
	size_t folder_count;
};

/* `entry` is the one that `archive` has just given, and `member` is its name. */
int extract_member(struct extractor *extractor, const struct member *member,
		   struct archive *archive, struct archive_entry *entry, struct error *err);

/* Gives the folders their times, which filling them has changed, and frees the extractor. */
void extract_finish(struct extractor *extractor);
