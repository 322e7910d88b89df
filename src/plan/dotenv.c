/*
 * Hides .env files, unless git already has their content. That an index lists one is not enough: a
 * sandbox can write the index, and so could unhide a file for the next run. It can't write the
 * right hash without knowing the content.
 */
#include "base/dir.h"
#include "plan/parts.h"

#define DOTENV_BYTES_MAX MIB
#define DOTENV_FILES_MAX 256
#define LARGE_FOLDER_BYTES (16 * KIB)
#define TRACKED_HIDES_CHECKED 16

static const char *const SAMPLE_ENDINGS[] = { ".example", ".sample", ".template", ".dist" };

enum tracking {
	UNTRACKED,
	TRACKED,
	TRACKED_AND_SAME,
};

struct lookup {
	const char *path; /* from the top of the working tree */
	const struct text *content;
	enum tracking tracking;
};

static bool visit_entry(const struct gitindex *entry, void *context)
{
	struct lookup *lookup = context;
	int order = strncmp(entry->path, lookup->path, strlen(lookup->path));
	if (order != 0 || !path_within(entry->path, lookup->path))
		return order <= 0;

	const struct text *content = lookup->content;
	bool same_content = content && gitindex_holds(entry, text_string(content), content->size);
	lookup->tracking = same_content ? TRACKED_AND_SAME : TRACKED;
	return false;
}

/* Where the index can't tell, a file counts as tracked, which never shows it. */
static enum tracking find_in_index(const struct tree *tree, const char *path,
				   const struct text *content)
{
	struct lookup lookup = { .content = content };
	lookup.path = tree->repo.top ? path_below(path, tree->repo.top) : NULL;
	if (!lookup.path || !lookup.path[0])
		return UNTRACKED;
	AUTO_POOL struct pool pool = { 0 };
	int status = gitrepo_walk_index(path_join(&pool, tree->repo.git_dir, "index"),
					tree->source.hash_size, visit_entry, &lookup);
	return lookup.tracking == UNTRACKED && (status < 0 || tree->submodules.is_split)
		       ? TRACKED
		       : lookup.tracking;
}

static bool is_sample(const char *name)
{
	for (size_t i = 0; i < COUNT_OF(SAMPLE_ENDINGS); i++)
		if (ends_with(name, SAMPLE_ENDINGS[i]))
			return true;
	return false;
}

static bool is_granted_by_name(const struct plan *plan, const char *path)
{
	for (size_t i = 0; i < plan->layout.count; i++)
		if (plan->layout.steps[i].requested && same(plan->layout.steps[i].path, path))
			return true;
	return false;
}

static void hide_dotenv(struct plan *plan, const struct tree *tree, const char *path)
{
	struct resolved file;
	const char *top = tree->repo.top ? tree->repo.top : tree->top;
	if (resolve_path(&plan->pool, path, &file) < 0 || S_ISDIR(file.st.st_mode) ||
	    is_sample(file.path) || !path_within(file.path, top))
		return;

	AUTO_TEXT struct text content = { 0 };
	bool readable = tree->repo.top && S_ISREG(file.st.st_mode) &&
			read_exact(AT_FDCWD, file.path, DOTENV_BYTES_MAX, &content) == 0;
	enum tracking tracking = find_in_index(tree, file.path, readable ? &content : NULL);
	if (tracking == TRACKED_AND_SAME)
		return;

	/* Loaders take an empty file in their stride, but git would commit a tracked one so. */
	struct guard guard = { tracking == TRACKED ? STEP_DENY : STEP_BLANK, file.path,
			       .origin = ".env file" };
	plan_add_guard(plan, guard);
	plan_pin_links(plan, &file, guard.origin);
	if (tracking == TRACKED && !is_granted_by_name(plan, file.path) &&
	    !path_holder(file.path, &plan->hidden))
		plan_notice(
			plan,
			"%s differs from what git holds, so it is hidden, and git can't add or stash it. "
			"To share it: --read %s",
			file.path, file.path);
}

static int list_dotenvs(struct plan *plan, const char *folder, struct strings *names,
			struct error *err)
{
	struct memo memo;
	bool is_large = memo_start(&memo, plan->memo_folder, folder) == 0 &&
			(uint64_t)memo.st.st_size >= LARGE_FOLDER_BYTES;
	if (is_large && memo_load(&plan->pool, &memo, names))
		return 0;

	AUTO_DIR struct dir dir;
	dir_open(&dir, AT_FDCWD, folder);
	for (const char *name; (name = dir_next(&dir));) {
		if (name[0] != '.' || (!same(name, ".env") && !after_prefix(name, ".env.")))
			continue;
		if (names->count >= DOTENV_FILES_MAX)
			return refuse(err, "%s holds more than %d .env files", folder,
				      DOTENV_FILES_MAX);
		strings_add(&plan->pool, names, pool_string(&plan->pool, name));
	}
	if (dir.error < 0)
		return fail(err, dir.error, "look for .env files in %s", folder);
	if (is_large && !plan->pool.failed)
		memo_save(&memo, names);
	return 0;
}

/* The workspace's tree is the first. */
int plan_dotenv(struct plan *plan, struct error *err)
{
	if (!plan->workspace || plan->tree_count == 0)
		return 0;

	/* In a subfolder of a repository, the folders above it are in view as well. */
	const struct tree *tree = &plan->trees[0];
	const char *top = tree->repo.top ? tree->repo.top : plan->workspace;
	for (const char *folder = plan->workspace;; folder = path_parent(&plan->pool, folder)) {
		struct strings names = { 0 };
		int status = list_dotenvs(plan, folder, &names, err);
		for (size_t i = 0; i < names.count; i++)
			hide_dotenv(plan, tree, path_join(&plan->pool, folder, names.items[i]));
		if (status < 0 || same(folder, top))
			return status;
	}
}

void plan_warn_of_tracked_hides(struct plan *plan)
{
	if (!plan->workspace || plan->tree_count == 0 || plan->trees[0].submodules.is_split)
		return;
	const struct tree *tree = &plan->trees[0];
	if (!tree->repo.top || path_holder(tree->repo.common_dir, &plan->hidden))
		return;

	for (size_t i = 0; i < min_u64(plan->hidden.count, TRACKED_HIDES_CHECKED); i++)
		if (find_in_index(tree, plan->hidden.items[i], NULL) != UNTRACKED)
			plan_notice(
				plan,
				"%s is hidden, but git tracks it, so the command can read it from "
				"the history. To prevent that too: --hide %s",
				plan->hidden.items[i], tree->repo.common_dir);
}
