/* Puts the members of an archive into a layer, in the form that overlayfs reads. */
#pragma once

#include <archive.h>

#include "rootfs/image/member.h"
#include "rootfs/image/stack.h"

#define PLACE_BYTES_MAX (64 * KIB * MIB) /* of an image, unpacked */
#define PLACE_MEMBERS_MAX 4000000        /* in a layer */

enum place_owners {
	OWNERS_KEPT,  /* the namespace has the image's ids */
	OWNERS_NOTED, /* in IDS_OWNER_ATTRIBUTE */
	OWNERS_NONE,  /* nor modes: these are files for hutch to read */
};

struct placer {
	struct stack stack;
	enum place_owners owners;
	uint64_t bytes, bytes_max;

	struct pool pool;
	struct strings devices; /* which were left out */
	struct dated_folder *folders;
	size_t folder_count;
};

/* `entry` is the one that `archive` has just given, and `member` is its name. */
int place_member(struct placer *placer, const struct member *member, struct archive *archive,
		 struct archive_entry *entry, struct error *err);

/* Gives the folders their times, which filling them has changed, and frees the placer. */
void place_finish(struct placer *placer);
