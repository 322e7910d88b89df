/* Reads a git config file together with the files that it includes. */
#pragma once

#include "workspace/git/config.h"

#define GITLOAD_FILES_MAX 64

struct gitload {
	struct pool *pool;
	const char *home;
	const char *git_dir; /* for includeIf "gitdir:"; may be NULL */

	/* For config that a sandbox could have written: only files within these folders are read.
	 */
	const struct strings *bounds;

	struct gitconfig config;
	struct strings files; /* each file named, whether or not it exists or applies */
};

/* Appends to load->config. A missing file is an empty one. */
int gitload_file(struct gitload *load, const char *path, struct error *err);

/* The absolute form of a path in config: "~/" is the home folder, and the rest is from `folder`. */
const char *gitload_path(const struct gitload *load, const char *folder, const char *value);
