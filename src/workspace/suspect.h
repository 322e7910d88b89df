/* What the judge can learn of one file, and of what its path has held before. */
#pragma once

#include "workspace/git_files.h"
#include "workspace/judge_state.h"
#include "workspace/rules.h"

/* A host-run file that differs from the baseline's. */
struct suspect {
	struct folder *folder;
	struct file *file;
	struct file_path path;
	enum git_file role;
	struct rule_match rule;
	const struct file *old; /* the baseline's, if that is to be trusted */
	struct text content;
	bool is_read, is_open;
};

/* suspect.c */

void suspect_describe(const struct judge *judge, struct suspect *suspect, struct folder *folder,
		      struct file *file);

bool suspect_is_open_for_writing(const struct suspect *suspect);

/* Fills in its content. */
int suspect_read(const struct judge *judge, struct suspect *suspect);

/* Whether `b` is of the type of `a`, and no more executable. */
bool suspect_entries_are_alike(const struct entry *a, const struct entry *b);

bool suspect_has_content_of(const struct judge *judge, const struct suspect *suspect,
			    const struct file *old);

/* As in a folder that was moved or copied. A test's fixture must not rise to the top, though. */
bool suspect_is_copy_of_trusted(const struct judge *judge, const struct suspect *suspect);

/* The latest that has passed at this path; with `suspect`, only one with its content. */
const struct version *suspect_find_version(const struct judge *judge, const char *path,
					   const struct suspect *suspect);

/* Makes its content the latest that has passed at its path. */
void suspect_remember(struct judge *judge, const struct suspect *suspect);

/* Then what was judged may have been only the start of it. */
bool suspect_has_changed_since_survey(const struct suspect *suspect);

void suspect_forget_versions(struct judge *judge);

/* suspect_git.c */

/* Returns what a file of git's is, if it may not stay as it is. */
const char *suspect_object_to_git_file(struct judge *judge, struct pool *pool,
				       const struct suspect *suspect, struct text *safe);
