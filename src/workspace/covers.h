/*
 * Chooses the covers for what the survey has found. A mount is a hard guarantee, so there is one
 * wherever it breaks no work. What git must be free to replace is left to the watch.
 */
#pragma once

#include "init/layout.h"
#include "workspace/tracked.h"
#include "workspace/workspace.h"

#define COVER_LINK_ORIGIN FROM("a hard link that leads out")
#define COVER_LOG_ORIGIN FROM("git's log, with its tokens blanked")

struct cover {
	enum step_kind kind;
	const char *path;
	struct origin origin;
	const char *text;   /* of BLANK, what is shown, or NULL; of REDIRECT, what the private copy
			       holds */
	const char *notice; /* for the user, unless they have granted the path; or NULL */
};

struct covers {
	struct pool *pool;
	struct workspace *workspace;
	bool has_copies;       /* the tier can show a private copy */
	bool hides_git_config; /* if it has credentials, since no private copy will lie over it */
	struct tracked tracked;
	struct cover *items;
	size_t count;
};

/* While no process of the sandbox lives. Closed folders join those that the survey skips. */
void covers_find(struct covers *covers);

/* For one file, if it is a secret of the user's. */
void covers_add_secret(struct covers *covers, const struct folder *folder, const struct file *file);

void covers_add(struct covers *covers, struct cover cover);
