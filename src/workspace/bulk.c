/*
 * Chooses the folders that a checkpoint leaves out: those of installed packages, and the ignored
 * ones that are large. No guard depends on this, since a command can write .gitignore.
 */
#include <stdlib.h>

#include "base/path.h"
#include "workspace/bounds.h"
#include "workspace/ignores.h"
#include "workspace/rules.h"
#include "workspace/tracked.h"

/* An ignored folder that lies in no other. */
struct candidate {
	struct folder *folder;
	uint64_t files, bytes;
};

struct choice {
	struct survey *survey;
	struct tracked tracked;
	struct text candidates; /* an array */
	bool needs_listing;
};

static void set_flag(struct choice *choice, struct folder *folder, uint32_t flag, bool is_set)
{
	if (folder_has(folder, flag) == is_set)
		return;
	folder->entry.flags ^= flag;
	choice->survey->has_changed = true;
	if (flag == ENTRY_BULK && !is_set)
		choice->needs_listing = folder->is_dirty = true;
}

/* A folder that was left out when the run began would otherwise seem to be full of new files. */
static void set_bulk(struct choice *choice, struct folder *folder, bool is_bulk)
{
	if (is_bulk || !choice->survey->is_during_run)
		set_flag(choice, folder, ENTRY_BULK, is_bulk);
}

static bool holds_packages(const struct folder *folder)
{
	return folder_has(folder, ENTRY_PACKAGES) && rules_holds_packages(folder->name);
}

static void mark_ignored(struct choice *choice, struct folder *folder, bool is_bulk)
{
	is_bulk |= holds_packages(folder);
	set_flag(choice, folder, ENTRY_IGNORED, true);
	set_bulk(choice, folder, is_bulk);
	for (size_t i = 0; i < folder->folder_count; i++)
		mark_ignored(choice, folder->folders[i], is_bulk);
}

static void add_up(const struct folder *folder, struct candidate *candidate)
{
	candidate->files += folder->entry.links;
	candidate->bytes += folder->entry.size;
	for (size_t i = 0; i < folder->folder_count; i++)
		if (!holds_packages(folder->folders[i]))
			add_up(folder->folders[i], candidate);
}

/* A repository of its own is someone's work, whatever the one around it says. */
static bool is_spared(struct choice *choice, const struct folder *folder)
{
	const char *workspace = choice->survey->workspace;
	const struct folder *git = folder_child(folder, ".git");

	/* A command must not get what it has done to a folder left out by ignoring it. */
	if (choice->survey->is_during_run && !folder_has(folder, ENTRY_IGNORED | ENTRY_NEW))
		return true;
	return (workspace && path_within(workspace, folder->path)) ||
	       (git && !folder_has(git, ENTRY_OWN) && !folder_has(folder, ENTRY_PACKAGES)) ||
	       tracked_find(&choice->tracked, folder->parent, folder->path, NULL) != UNTRACKED;
}

/* `is_excluded`: git's rules ignore it, but it holds something that is tracked. */
static void choose_within(struct choice *choice, struct folder *folder, const struct ignores *outer,
			  bool is_excluded)
{
	set_flag(choice, folder, ENTRY_IGNORED, false);
	set_bulk(choice, folder, false);
	AUTO_IGNORES struct ignores ignores = { 0 };
	if (folder->folder_count > 0 && !folder_has(folder, ENTRY_IN_GIT))
		ignores_enter(&ignores, outer, folder, NULL);
	const char *workspace = choice->survey->workspace;
	is_excluded &= ignores.outer && !(workspace && same(workspace, folder->path));

	for (size_t i = 0; i < folder->folder_count; i++) {
		struct folder *child = folder->folders[i];
		bool is_out = !folder_has(child, ENTRY_IN_GIT) &&
			      (is_excluded || holds_packages(child) ||
			       ignores_match(&ignores, child->path, true));
		if (!is_out || is_spared(choice, child)) {
			choose_within(choice, child, &ignores, is_out);
		} else if (holds_packages(child)) {
			mark_ignored(choice, child, true);
		} else {
			struct candidate candidate = { child };
			add_up(child, &candidate);
			text_add(&choice->candidates, (const char *)&candidate, sizeof(candidate));
		}
	}
}

static int compare_candidates(const void *left, const void *right)
{
	const struct candidate *a = left, *b = right;
	if (a->files != b->files)
		return a->files < b->files ? -1 : 1;
	return strcmp(a->folder->path, b->folder->path);
}

/* The smallest are kept first. */
static void choose_among_ignored(struct choice *choice)
{
	struct candidate *candidates = (void *)choice->candidates.data;
	size_t count = choice->candidates.size / sizeof(*candidates);
	if (count > 0)
		qsort(candidates, count, sizeof(*candidates), compare_candidates);
	uint64_t files = 0, bytes = 0;
	for (size_t i = 0; i < count; i++) {
		const struct candidate *one = &candidates[i];
		bool fits = one->files <= BOUND_IGNORED_FOLDER_FILES &&
			    one->bytes <= BOUND_IGNORED_BYTES &&
			    files + one->files <= BOUND_ALL_IGNORED_FILES &&
			    bytes + one->bytes <= BOUND_ALL_IGNORED_BYTES;
		files += fits ? one->files : 0;
		bytes += fits ? one->bytes : 0;
		mark_ignored(choice, one->folder, !fits);
	}
}

int bulk_choose(struct survey *survey, struct error *err)
{
	struct choice choice = { survey };
	for (const struct manifest_root *root = survey->manifest.roots; root; root = root->next)
		if (root->flags == ROOT_PROJECT)
			choose_within(&choice, root->top, NULL, false);
	choose_among_ignored(&choice);
	choice.tracked.pool.failed |= choice.candidates.failed;
	int status = pool_check(&choice.tracked.pool, err);
	text_free(&choice.candidates);
	tracked_free(&choice.tracked);
	return status ?: choice.needs_listing;
}
