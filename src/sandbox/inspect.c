/*
 * Looks at the places that had no cover because nothing was there. New things that git would run by
 * itself are disarmed. New editor, shell and agent settings are only reported: making them is
 * ordinary work, and their programs usually ask before they obey a new project file.
 */
#include <limits.h>
#include <unistd.h>

#include "base/dir.h"
#include "base/path.h"
#include "git/keys.h"
#include "sandbox/aftermath.h"
#include "sandbox/disarm.h"

#define PLACES_MAX 8192
#define TODO_BYTES_MAX MIB

struct inspection {
	struct pool pool;
	const struct plan *plan;
	struct result *result;
	struct timespec started_at;
	struct strings seen;
};

/* A git folder, and whether all that we find in it unguarded must have come from this run. */
struct git_folder {
	const char *path;
	const char *top;
	bool was_surveyed;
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
	if (gitrepo_read_config(pool, path, &all, &err) < 0 ||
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
	if (back)
		inspect_tree(inspection, path_parent(pool, back), NULL, false);
}

static void inspect_rebase(struct inspection *inspection, const struct git_folder *folder)
{
	struct stat st;
	const char *path =
		path_join(&inspection->pool, folder->path, "rebase-merge/git-rebase-todo");
	if (!is_unguarded(inspection, path, &st) || !is_recent(inspection, &st))
		return;

	AUTO_TEXT struct text todo = { 0 };
	bool runs_commands = read_exact(AT_FDCWD, path, TODO_BYTES_MAX, &todo) < 0 ||
			     strlen(text_string(&todo)) != todo.size;
	for (const char *line = text_string(&todo); *line; line += strcspn(line, "\n")) {
		line += strspn(line, " \t\r\n");
		runs_commands |= line[0] == 'x' || after_prefix(line, "exec");
	}
	if (runs_commands)
		report(inspection, path, "holds commands that `git rebase --continue` would run");
}

/* The folders beneath `modules` and `worktrees`. A submodule's name may have several parts. */
static void inspect_children(struct inspection *inspection, struct git_folder parent)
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
		if ((dir.type != DT_DIR && dir.type != DT_LNK) ||
		    (dir.type == DT_LNK && ends_with(name, DISARMED_SUFFIX)))
			continue;
		struct git_folder child = parent;
		child.path = path_join(&inspection->pool, parent.path, name);
		disarm_open_up(child.path);
		if (dir.type == DT_DIR && gitrepo_has(&inspection->pool, child.path, "HEAD"))
			inspect_git_folder(inspection, child);
		else if (strlen(child.path) - strlen(parent.top) < NAME_MAX * 2)
			inspect_children(inspection, child);
	}
}

static void inspect_git_folder(struct inspection *inspection, struct git_folder folder)
{
	if (!enter(inspection, folder.path, "git"))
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
		inspect_children(inspection, family);
	}
}

struct submodule_search {
	struct inspection *inspection;
	const char *top;
	struct strings tops;
};

static bool note_submodule(const struct gitindex *entry, void *context)
{
	struct submodule_search *search = context;
	struct pool *pool = &search->inspection->pool;
	if ((entry->mode & S_IFMT) == GITINDEX_MODE_SUBMODULE)
		strings_add(pool, &search->tops, path_join(pool, search->top, entry->path));
	return search->tops.count <= PLACES_MAX;
}

/* `git status` runs git in each nested repository that the index lists, under its own config. */
static void inspect_submodules(struct inspection *inspection, const char *top, const char *git_dir,
			       const struct tree *known)
{
	struct pool *pool = &inspection->pool;
	for (size_t i = 0; known && i < known->submodules.count; i++)
		inspect_tree(inspection, known->submodules.items[i], NULL, true);

	struct stat st;
	const char *index = path_join(pool, git_dir, "index");
	if (stat_exact(AT_FDCWD, index, &st) < 0 ||
	    (known && st.st_ino == known->index.st_ino &&
	     memcmp(&st.st_ctim, &known->index.st_ctim, sizeof(st.st_ctim)) == 0))
		return;

	struct gitconfig config = { 0 };
	struct error ignored;
	if (!known)
		gitrepo_read_config(pool, path_join(pool, git_dir, "config"), &config, &ignored);
	struct submodule_search search = { .inspection = inspection, .top = top };
	if (gitrepo_walk_index(git_dir, known ? known->hash_size : gitrepo_hash_size(&config),
			       note_submodule, &search) < 0)
		report(inspection, index, "can't be checked for nested repositories");
	for (size_t i = 0; i < search.tops.count; i++) {
		struct resolved nested;
		resolve_path(pool, search.tops.items[i], &nested);
		inspect_tree(inspection, nested.path, NULL, false);
	}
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
	bool is_new = is_unguarded(inspection, dot_git, &st) && is_recent(inspection, &st);
	const char *git_dir = gitrepo_claimed_dir(pool, top);
	bool is_own = git_dir && same(git_dir, dot_git);
	if (git_dir && is_new && !path_holder(git_dir, &inspection->plan->writable))
		report(inspection, dot_git,
		       "is new, and points to a git folder outside the sandbox");

	if (known && known->repo.top) {
		inspect_git_folder(inspection, (struct git_folder){ known->repo.common_dir,
								    known->repo.top, true });
		inspect_submodules(inspection, known->repo.top, known->repo.git_dir, known);
	}
	if (git_dir && !(known && known->repo.top && same(git_dir, known->repo.git_dir))) {
		inspect_git_folder(inspection,
				   (struct git_folder){ git_dir, top, was_surveyed && is_own });
		inspect_submodules(inspection, top, git_dir, NULL);
	}

	/* With no valid .git, git takes a folder that has a HEAD for a repository itself. */
	if (gitrepo_has(pool, top, "HEAD") &&
	    (gitrepo_has(pool, top, "objects") || gitrepo_has(pool, top, "commondir")))
		inspect_git_folder(inspection, (struct git_folder){ top, top, false });
}

static void inspect_settings(struct inspection *inspection)
{
	const struct plan *plan = inspection->plan;
	struct strings found = { 0 }, kinds = { 0 };
	for (size_t i = 0; i < plan->tree_count; i++)
		if (plan->trees[i].is_granted)
			plan_find_settings(&inspection->pool, plan->trees[i].top, &found, &kinds);

	struct stat st;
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
	struct inspection inspection = { .plan = plan, .result = result, .started_at = started_at };
	for (size_t i = 0; i < plan->tree_count; i++)
		inspect_tree(&inspection, plan->trees[i].top, &plan->trees[i], true);
	inspect_settings(&inspection);
	if (inspection.pool.failed)
		report(&inspection, plan->directory, "could not be inspected for want of memory");
	pool_free(&inspection.pool);
}
