/* What the parts of the workspace module work on. For what is done with it, see workspace.h. */
#pragma once

#include "workspace/findings.h"
#include "workspace/git/config.h"
#include "workspace/record.h"
#include "workspace/survey.h"

/* The strings are borrowed. */
struct workspace {
	/* The caller sets these. */
	const char *helper;        /* hutch-libgit2, which reads git's history; or NULL */
	const char *home;          /* with NULL, the named paths stay as they were saved */
	struct gitconfig personal; /* the system's and the user's git config */
	struct strings absent;     /* host-run paths besides those that the survey finds */

	struct survey survey;
	struct run run; /* this process's own, once it has begun */
	struct findings findings;
};

/* named.c: finds the paths that git config and host-run links name, and has the survey mark them.
 */
int named_update(struct workspace *workspace, struct error *err);
