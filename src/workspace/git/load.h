/* Reads a git config file together with the files that it includes. */
#pragma once

#include "workspace/git/config.h"

#define GITLOAD_FILES_MAX 64
#define GITLOAD_HAS_URL "hasconfig:remote.*.url:"

/* What a conditional include holds, or the rest. */
struct gitload_part {
	struct gitconfig config; /* a conditional include in it has its part's index as `start` */
	const char *condition;   /* with an absolute path, if it has one */
	bool applies;            /* whether that condition is met now */
};

struct gitload {
	struct pool *pool;
	const char *home;
	const char *git_dir; /* for the conditions of includeIf; may be NULL */

	/* For config that a sandbox could have written. If there are any, only files within these
	 * are read. */
	struct strings bounds;
	const struct strings
		*hidden; /* files within these, or behind links there, are not; or NULL */

	struct gitconfig config;
	struct strings files; /* each file named, whether or not it exists or applies */

	/* With room for GITLOAD_FILES_MAX + 1 here, includes that don't apply are read too. */
	struct gitload_part *parts;
	size_t last_part;

	struct strings urls; /* of the repository's remotes, once a condition has asked */
	bool has_urls;
};

/* Appends to load->config. A missing file is an empty one. */
int gitload_file(struct gitload *load, const char *path, struct error *err);

/* The absolute form of a path in config: "~/" is the home folder, and the rest is from `folder`. */
const char *gitload_path(const struct gitload *load, const char *folder, const char *value);
