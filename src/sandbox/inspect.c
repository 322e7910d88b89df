/*
 * Looks at the places that had no cover because nothing was there. New things that git would run by
 * itself are disarmed. New editor, shell and agent settings are only reported: making them is
 * ordinary work, and their programs usually ask before they obey a new project file.
 */
#include <unistd.h>

#include "base/dir.h"
#include "base/path.h"
#include "git/keys.h"
#include "git/lines.h"
#include "sandbox/aftermath.h"
#include "sandbox/disarm.h"

#define PLACES_MAX 2048
#define DEPTH_MAX 32
#define TODO_BYTES_MAX MIB
#define CONFIG_BYTES_MAX (32 * KIB)
#define CONFIG_COST                                                                                \
	64 /* a byte of config takes that much more time and memory than one of index              \
	    */

struct inspection {
	struct pool pool;
	const struct plan *plan;
	struct result *result;
	struct timespec started_at;
	struct strings seen;
	uint64_t budget_bytes; /* for all that is read, since the command decides how much there is
				*/
};

/* A git folder, and whether all that we find in it unguarded must have come from this run. */
struct git_folder {
	const char *path;
	const char *top;
	bool was_surveyed;
	int depth;
};

static void inspect_git_folder(struct inspection *inspection, struct git_folder folder);
static void inspect_tree(struct inspection *inspection, const char *top, const struct tree *known,
			 bool was_surveyed);

static void report(struct inspection *inspection, const char *path, const char *what)
{
	result_deny(inspection->result, "reported", path, "%s %s. Look at it before you work there",
		    path, what);
}

static bool is_recent(const struct inspection *inspection, const struct stat *st)
{
	struct timespec start = inspection->started_at, changed = st->st_ctim;
	return changed.tv_sec != start.tv_sec ? changed.tv_sec > start.tv_sec
					      : changed.tv_nsec >= start.tv_nsec;
}

/* Whether we may look at a folder: it is within the command's reach, and we haven't yet. */
static bool enter(struct inspection *inspection, const char *folder, const char *role)
{
	if (!path_holder(folder, &inspection->plan->writable) ||
	    path_holder(folder, &inspection->plan->layered) ||
	    inspection->seen.count > PLACES_MAX || path_holder(folder, &inspection->plan->hidden) ||
	    !strings_add_new(&inspection->pool, &inspection->seen,
			     pool_printf(&inspection->pool, "%s %s", role, folder)))
		return false;
	if (inspection->seen.count > PLACES_MAX)
		report(inspection, folder, "is one of more git folders than hutch inspects");
	return true;
}

/* Whether something is at `path` that had no cover. */
static bool is_unguarded(struct inspection *inspection, const char *path, struct stat *st)
{
	if (path_holder(path, &inspection->plan->layered))
		return false;
	int status = stat_exact(AT_FDCWD, path, st);
	if (status == -EACCES) {
		disarm_open_up(path_parent(&inspection->pool, path));
		status = stat_exact(AT_FDCWD, path, st);
	}
	if (status < 0 && status != -ENOENT && status != -ENOTDIR && status != -ELOOP)
		report(inspection, path, "can't be inspected");
	return status == 0 && !plan_guards_path(inspection->plan, path);
}

/* Returns true if the thing is this run's doing. Else it may be the user's, and is only reported.
 */
static bool is_ours_to_disarm(struct inspection *inspection, const struct git_folder *folder,
			      const char *path, const struct stat *st)
{
	if (folder->was_surveyed || is_recent(inspection, st))
		return true;
	report(inspection, path,
	       "was not protected, and git runs what it says for a nested repository");
	return false;
}

static void disarm_if_ours(struct inspection *inspection, const struct git_folder *folder,
			   const char *path, const struct stat *st, const char *what)
{
	if (is_ours_to_disarm(inspection, folder, path, st))
		disarm_path(path, what, inspection->result);
}

static void inspect_hooks(struct inspection *inspection, const struct git_folder *folder)
{
	struct stat st;
	const char *hooks = path_join(&inspection->pool, folder->path, "hooks");
	if (!is_unguarded(inspection, hooks, &st))
		return;

	struct strings found = { 0 };
	AUTO_DIR struct dir dir;
	dir_open(&dir, AT_FDCWD, hooks);
	for (const char *name; (name = dir_next(&dir)) && found.count < RESULT_DENIALS_MAX;)
		if (!strchr(name, '.'))
			strings_add(&inspection->pool, &found,
				    path_join(&inspection->pool, hooks, name));
	if (dir.error < 0 || found.count == RESULT_DENIALS_MAX) {
		disarm_if_ours(inspection, folder, hooks, &st, "a folder of git hooks");
		return;
	}
	for (size_t i = 0; i < found.count; i++)
		if (is_unguarded(inspection, found.items[i], &st))
			disarm_if_ours(inspection, folder, found.items[i], &st, "a git hook");
}

/* A submodule's config says where its files lie, which is safe while that is in the same tree. */
static bool is_worktree_within(struct inspection *inspection, const struct git_folder *folder,
			       const struct gitconfig_entry *entry)
{
	if (!gitconfig_is(entry, "core", "worktree") || !entry->value)
		return false;
	struct resolved top;
	resolve_path(&inspection->pool, path_join(&inspection->pool, folder->path, entry->value),
		     &top);
	if (!path_within(top.path, folder->top) || strstr(top.path, "/.git"))
		return false;
	inspect_tree(inspection, top.path, NULL, false);
	return true;
}

static void inspect_config(struct inspection *inspection, const struct git_folder *folder,
			   const char *name)
{
	struct pool *pool = &inspection->pool;
	struct stat st;
	const char *path = path_join(pool, folder->path, name);
	if (!is_unguarded(inspection, path, &st))
		return;

	struct gitconfig all = { 0 }, addresses = { 0 }, safe = { 0 };
	struct error err;
	const char *unsafe = NULL;
	inspection->budget_bytes =
		excess(inspection->budget_bytes, (uint64_t)st.st_size * CONFIG_COST);
	if ((uint64_t)st.st_size > CONFIG_BYTES_MAX || inspection->budget_bytes == 0 ||
	    gitrepo_read_config(pool, path, &all, &err) < 0 ||
	    all.count > AFTERMATH_CONFIG_CHANGES_MAX) {
		unsafe = "git config that hutch can't check";
		all.count = 0;
	}
	for (size_t i = 0; i < all.count; i++)
		if (gitkeys_is_address(&all.entries[i]) &&
		    gitkeys_is_safe(&all.entries[i], &addresses))
			gitconfig_add(pool, &addresses, &all.entries[i]);
	for (size_t i = 0; i < all.count; i++) {
		const struct gitconfig_entry *entry = &all.entries[i];
		if (gitkeys_is_safe(entry, &addresses) ||
		    is_worktree_within(inspection, folder, entry))
			gitconfig_add(pool, &safe, entry);
		else if (entry->name && !unsafe)
			unsafe = pool_printf(pool, "git config that sets %s",
					     gitconfig_key_text(pool, entry));
	}
	if (unsafe && is_ours_to_disarm(inspection, folder, path, &st))
		disarm_config(path, unsafe, &safe, inspection->result);
}

/* In a linked worktree's own folder it names the repository. Anywhere else it swaps the config. */
static void inspect_commondir(struct inspection *inspection, struct git_folder folder)
{
	struct pool *pool = &inspection->pool;
	struct stat st;
	const char *path = path_join(pool, folder.path, "commondir");
	if (!is_unguarded(inspection, path, &st))
		return;

	const char *worktrees = path_parent(pool, folder.path),
		   *named = gitrepo_pointer(pool, path, "");
	if (!named || !same(path_name(worktrees), "worktrees") ||
	    !same(named, path_parent(pool, worktrees))) {
		disarm_if_ours(inspection, &folder, path, &st, "a pointer to another git config");
		return;
	}
	inspect_git_folder(inspection, (struct git_folder){ named, folder.top, false });

	const char *back = gitrepo_pointer(pool, path_join(pool, folder.path, "gitdir"), "");
	if (back && is_recent(inspection, &st) && lstat(back, &st) < 0)
		result_deny(
			inspection->result, "reported", path_parent(pool, back),
			"the git worktree %s is gone: outside the workspace, files go with the sandbox. "
			"Its commits are safe; `git worktree prune` frees its branch",
			path_parent(pool, back));
	else if (back)
		inspect_tree(inspection, path_parent(pool, back), NULL, false);
}

static void inspect_rebase(struct inspection *inspection, const struct git_folder *folder)
{
	struct stat st;
	const char *state = path_join(&inspection->pool, folder->path, "rebase-merge");
	if (!is_unguarded(inspection, state, &st))
		return;
	if (S_ISLNK(st.st_mode))
		disarm_if_ours(inspection, folder, state, &st, "a link in place of a git folder");

	const char *path = path_join(&inspection->pool, state, "git-rebase-todo");
	if (!is_unguarded(inspection, path, &st) || !is_recent(inspection, &st))
		return;

	AUTO_TEXT struct text todo = { 0 };
	if (read_exact(AT_FDCWD, path, TODO_BYTES_MAX, &todo) < 0 ||
	    strlen(text_string(&todo)) != todo.size ||
	    gitlines_todo_runs_commands(text_string(&todo)))
		report(inspection, path, "holds commands that `git rebase --continue` would run");
}

/* The folders beneath `modules` and `worktrees`. A submodule's name may have several parts. */
static void inspect_children(struct inspection *inspection, struct git_folder parent,
			     bool is_git_dir)
{
	struct stat st = { 0 };
	if (is_unguarded(inspection, parent.path, &st) && S_ISLNK(st.st_mode))
		disarm_if_ours(inspection, &parent, parent.path, &st,
			       "a link in place of a git folder");
	if (!S_ISDIR(st.st_mode))
		return;
	disarm_open_up(parent.path);

	AUTO_DIR struct dir dir;
	if (dir_open(&dir, AT_FDCWD, parent.path) < 0 ||
	    !enter(inspection, parent.path, "children"))
		return;
	for (const char *name; (name = dir_next(&dir)) && inspection->seen.count <= PLACES_MAX;) {
		if (dir.type == DT_LNK
			    ? is_git_dir || ends_with(name, DISARMED_SUFFIX)
			    : dir.type != DT_DIR || (is_git_dir && gitrepo_is_own_folder(name)))
			continue;
		struct git_folder child = parent;
		child.path = path_join(&inspection->pool, parent.path, name);
		disarm_open_up(child.path);
		bool is_module = dir.type == DT_DIR &&
				 gitrepo_looks_like_git_dir(&inspection->pool, child.path);
		if (is_module)
			inspect_git_folder(inspection, child);
		if (++child.depth <= DEPTH_MAX)
			inspect_children(inspection, child, is_module);
		else
			report(inspection, child.path, "lies deeper than hutch inspects");
	}
}

static void inspect_git_folder(struct inspection *inspection, struct git_folder folder)
{
	if (++folder.depth > DEPTH_MAX)
		report(inspection, folder.path, "lies deeper than hutch inspects");
	if (folder.depth > DEPTH_MAX || !enter(inspection, folder.path, "git"))
		return;
	inspect_commondir(inspection, folder);
	inspect_config(inspection, &folder, "config");
	inspect_config(inspection, &folder, "config.worktree");
	inspect_hooks(inspection, &folder);
	inspect_rebase(inspection, &folder);

	static const char *const FAMILIES[] = { "modules", "worktrees" };
	for (size_t i = 0; i < COUNT_OF(FAMILIES); i++) {
		struct git_folder family = folder;
		family.path = path_join(&inspection->pool, folder.path, FAMILIES[i]);
		inspect_children(inspection, family, false);
	}
}

static void inspect_submodules(struct inspection *inspection,
			       const struct submodules_source *source,
			       const struct submodules *before)
{
	/* Another run may have saved a memo while our command was still changing the index. */
	struct submodules_source afresh = *source;
	afresh.memo_folder = NULL;
	struct submodules now;
	if (before && submodules_are_current(before))
		now = *before;
	else
		submodules_list(&inspection->pool, &afresh, &inspection->budget_bytes, &now);
	if (now.is_partial)
		report(inspection, path_join(&inspection->pool, source->git_dir, "index"),
		       "may list nested repositories that hutch can't check");

	for (size_t i = 0; i < now.paths.count && inspection->seen.count <= PLACES_MAX; i++) {
		struct resolved nested;
		resolve_from(&inspection->pool, source->top, now.paths.items[i], &nested);
		inspect_tree(inspection, nested.path, NULL,
			     before && strings_have(&before->paths, now.paths.items[i]));
	}
}

/* A repository that the plan doesn't know, or a .git that leads somewhere new. */
static void inspect_new_repository(struct inspection *inspection, const char *top,
				   const char *git_dir, bool was_surveyed)
{
	struct pool *pool = &inspection->pool;
	inspect_git_folder(inspection, (struct git_folder){ git_dir, top, was_surveyed });

	struct gitconfig config = { 0 };
	struct error ignored;
	struct stat st;
	const char *path = path_join(pool, git_dir, "config");
	if (lstat(path, &st) == 0 && (uint64_t)st.st_size <= CONFIG_BYTES_MAX &&
	    inspection->budget_bytes > 0)
		gitrepo_read_config(pool, path, &config, &ignored);
	inspect_submodules(inspection,
			   &(struct submodules_source){ top, git_dir, gitrepo_hash_size(&config) },
			   NULL);
}

static const struct tree *find_planned(const struct plan *plan, const char *top)
{
	for (size_t i = 0; i < plan->tree_count; i++)
		if (same(plan->trees[i].top, top))
			return &plan->trees[i];
	return NULL;
}

static void inspect_tree(struct inspection *inspection, const char *top, const struct tree *known,
			 bool was_surveyed)
{
	/* A tree that the plan knows gets its own turn. */
	if ((!known && find_planned(inspection->plan, top)) || !enter(inspection, top, "tree"))
		return;

	struct pool *pool = &inspection->pool;
	struct stat st;
	const char *dot_git = path_join(pool, top, ".git");
	bool is_open = is_unguarded(inspection, dot_git, &st);
	const char *git_dir = gitrepo_claimed_dir(pool, top);
	bool is_in_reach = git_dir && path_holder(git_dir, &inspection->plan->writable);
	if (is_open && !is_in_reach)
		disarm_if_ours(inspection, &(struct git_folder){ .was_surveyed = was_surveyed },
			       dot_git, &st, "a pointer to a git folder that hutch can't check");

	bool has_repo = known && known->repo.top;
	if (has_repo) {
		inspect_git_folder(inspection, (struct git_folder){ known->repo.common_dir,
								    known->repo.top, true });
		inspect_submodules(inspection, &known->source, &known->submodules);
	}
	if (is_in_reach && !(has_repo && same(git_dir, known->repo.git_dir)))
		inspect_new_repository(inspection, top, git_dir,
				       was_surveyed && same(git_dir, dot_git));
	if (gitrepo_is_bare(pool, top))
		inspect_new_repository(inspection, top, top, false);
}

static void inspect_settings(struct inspection *inspection)
{
	const struct plan *plan = inspection->plan;
	struct strings found = { 0 }, kinds = { 0 };
	for (size_t i = 0; i < plan->tree_count; i++)
		if (plan->trees[i].is_granted)
			plan_find_settings(&inspection->pool, plan->trees[i].top, &found, &kinds);

	struct stat st;
	for (size_t i = 0; i < plan->absent_git.count; i++) {
		const char *path = plan->absent_git.items[i];
		if (is_unguarded(inspection, path, &st))
			disarm_path(path, "named by your git config or hooks", inspection->result);
		else if (lstat(path, &st) == 0)
			strings_add(&inspection->pool, &found, path);
	}
	for (size_t i = 0; i < plan->absent.count; i++)
		if (lstat(plan->absent.items[i], &st) == 0 || errno == EACCES)
			strings_add(&inspection->pool, &found, plan->absent.items[i]);
	for (size_t i = 0; i < found.count; i++)
		if (!plan_guards_path(plan, found.items[i]) &&
		    enter(inspection, found.items[i], "setting"))
			report(inspection, found.items[i],
			       "is new, and programs outside the sandbox may run what it says");
}

void aftermath_inspect(const struct plan *plan, struct timespec started_at, struct result *result)
{
	struct inspection inspection = { .plan = plan,
					 .result = result,
					 .started_at = started_at,
					 .budget_bytes = SUBMODULES_BUDGET_BYTES };
	for (size_t i = 0; i < plan->tree_count; i++)
		inspect_tree(&inspection, plan->trees[i].top, &plan->trees[i], true);
	for (size_t i = 0; i < plan->worktrees.count; i++)
		inspect_tree(&inspection, plan->worktrees.items[i], NULL, false);
	inspect_settings(&inspection);
	if (inspection.pool.failed)
		report(&inspection, plan->directory, "could not be inspected for want of memory");
	if (inspection.pool.mishap < 0)
		report(&inspection, inspection.pool.mishap_path, "can't be inspected");
	pool_free(&inspection.pool);
}
