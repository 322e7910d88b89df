/* What a word that was typed for an image stands for. A sandbox may have written what it names. */
#pragma once

#include "policy/policy.h"

#define IMAGE_PROGRAM "hutch-image"
#define IMAGE_LAYOUT_MARK "oci-layout" /* the file that tells a layout from a root */

/*
 * How a run has that program fetch an image. The words after this one are the store, the first
 * subordinate uid and gid or "0", a name or a resolved path, a tag or "", and then the folders that
 * a sandbox can write. It answers on PROGRAM_PASSED_FD, with IMAGE_FETCHED or an error's text.
 */
#define IMAGE_FETCH_FLAG "--fetch"
#define IMAGE_FETCHED "\n"

enum image_kind {
	IMAGE_NAMED,
	IMAGE_LAYOUT,
	IMAGE_ARCHIVE,
	IMAGE_FOLDER
};

struct image_source {
	enum image_kind kind;
	const char *name; /* what the store files it under */
	const char *path; /* resolved; NULL for IMAGE_NAMED */
	const char *tag;  /* which of the images at that path; or "" */
};

/* Reads PATH[:TAG]. If nothing is there, it gives -ENOENT, and still sets `name`. */
int image_source_locate(struct pool *pool, const struct policy *policy, const char *typed,
			struct image_source *source, struct error *err);

/* Given `path` and `tag`, sets the rest. Refuses a folder that must not be a root. */
int image_source_inspect(struct pool *pool, struct image_source *source, struct error *err);

/* A text that changes whenever what lies at the path does. For a root folder, this walks it. */
int image_source_stamp(struct pool *pool, const struct image_source *source, const char **stamp,
		       struct error *err);

/* Whether a name in a root folder is a mount point, whose content is no part of that root. */
bool image_source_is_mount(int folder_fd, const char *name);
