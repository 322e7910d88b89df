/* Finds the workspace's repository and shares what git needs of it; and guards those in reach. */
#include "base/fd.h"
#include "plan/git_view.h"
#include "plan/parts.h"
#include "workspace/git/keys.h"
#include "workspace/tracked.h"
#include "workspace/workspace.h"

/* Further ones get mounts only if they have something to hide, and are left to the watch. */
#define MOUNTED_MAX 128

struct git_plan {
	struct plan *plan;
	const struct manifest *manifest;
	struct strings guarded; /* git folders */
	struct tracked tracked;
};

static bool is_writable(const struct plan *plan, const char *path)
{
	return path_holder(path, &plan->writable) != NULL;
}

static void protect_if_present(struct plan *plan, const char *folder, const char *name,
			       struct origin origin)
{
	if (gitrepo_has(&plan->pool, folder, name))
		plan_protect(plan, path_join(&plan->pool, folder, name), origin);
}

static bool has_owner(struct plan *plan, const char *path, uid_t uid)
{
	struct stat st;
	return pool_note(&plan->pool, stat_exact(AT_FDCWD, path, &st), path) == 0 &&
	       st.st_uid == uid;
}

/* A repository above the workspace is its own only if it is no home folder's, and no one else's. */
static void find_enclosing(struct plan *plan, struct gitrepo *repo)
{
	struct stat own;
	if (pool_note(&plan->pool, stat_exact(AT_FDCWD, plan->workspace, &own), plan->workspace) <
	    0)
		return;
	for (const char *top = path_parent(&plan->pool, plan->workspace);
	     !path_within(plan->host.real_home, top); top = path_parent(&plan->pool, top)) {
		if (!gitrepo_open(&plan->pool, top, repo))
			continue;
		if (!repo->top || !gitrepo_has(&plan->pool, repo->git_dir, "HEAD") ||
		    !has_owner(plan, top, own.st_uid) ||
		    !has_owner(plan, repo->common_dir, own.st_uid))
			*repo = (struct gitrepo){ 0 };
		return;
	}
}

static void share_folder(struct plan *plan, const char *path, bool writable, struct origin origin)
{
	struct resolved folder;
	if (!is_writable(plan, path) && resolve_path(&plan->pool, path, &folder) == 0 &&
	    folder.links.count == 0 && !path_within(plan->host.real_home, folder.path))
		plan_add_share(plan, &folder,
			       (struct step){ .origin = origin,
					      .writable = writable,
					      .is_layered = writable && plan->policy->cow,
					      .as_owner = true });
}

static void find_workspace_repo(struct plan *plan, struct gitrepo *repo)
{
	if (!gitrepo_open(&plan->pool, plan->workspace, repo))
		find_enclosing(plan, repo);
	else if (!repo->top)
		plan_notice(
			plan,
			"%s/.git does not lead to a git folder that points back to it, so git won't "
			"work inside. If you trust it, share that folder with --write",
			plan->workspace);
	if (!repo->top)
		return;

	/* Were the rest of the working tree missing, git would take it for deleted. */
	share_folder(plan, repo->top, false, FROM("the rest of the git working tree"));
	share_folder(plan, repo->common_dir, true, FROM("the workspace's git folder"));
}

void plan_find_repository(struct plan *plan)
{
	plan->draft->repo = (struct gitrepo){ 0 };
	if (plan->workspace)
		find_workspace_repo(plan, &plan->draft->repo);
}

static void protect_pointers(struct plan *plan, const char *git_dir)
{
	protect_if_present(plan, git_dir, "commondir", FROM("git's pointer to its folder"));
	protect_if_present(plan, git_dir, "gitdir", FROM("git's pointer to its folder"));
}

/* A worktree that is out of sight looks stale to git, which would prune it. */
static void stand_in_for_worktree(struct plan *plan, const char *git_dir, const char *dot_git)
{
	protect_pointers(plan, git_dir);
	plan_add_file(plan, dot_git, pool_printf(&plan->pool, "gitdir: %s\n", git_dir), FROM_GIT);
}

static void guard_worktrees(struct plan *plan, const struct folder *worktrees)
{
	for (size_t i = 0; worktrees && i < worktrees->folder_count; i++) {
		const char *own = pool_string(&plan->pool, worktrees->folders[i]->path);
		const char *back =
			gitrepo_pointer(&plan->pool, path_join(&plan->pool, own, "gitdir"), "");
		struct stat st;
		if (back && !is_writable(plan, back) && same(path_name(back), ".git") &&
		    resolve_finds(&plan->pool, back, &st))
			stand_in_for_worktree(plan, own, back);
		git_view_copy_config(plan, own, "config.worktree", NULL);
	}
}

static bool has_something_to_hide(struct plan *plan, const struct folder *folder)
{
	AUTO_POOL struct pool pool = { 0 };
	struct gitconfig all = { 0 }, shown = { 0 };
	const struct file *file = folder_file(folder, "config");
	int status = gitrepo_read_config(&pool, path_join(&pool, folder->path, "config"), &all,
					 &(struct error){ 0 });
	gitkeys_show(&pool, &all, &shown);
	plan->pool.failed |= pool.failed;
	size_t count = 0;
	for (size_t i = 0; i < all.count; i++)
		count += all.entries[i].name != NULL;
	return file && (status < 0 || count != shown.count || (file->entry.flags & ENTRY_TOKENS) ||
			folder_file(folder, "config.worktree"));
}

/* Mounts would keep a command from removing a repository that it or a build has made. */
static bool deserves_mounts(struct git_plan *git, const struct folder *folder)
{
	const struct folder *parent = folder->parent;
	if (!parent || (!parent->parent && same(folder->name, ".git")) ||
	    same(folder->path, git->plan->draft->repo.common_dir ?: ""))
		return true;
	if (!folder_has(parent, ENTRY_IN_GIT) && !same(folder->name, ".git") &&
	    tracked_find(&git->tracked, parent, folder->path, NULL) != UNTRACKED)
		return false;
	return (!folder_has(folder, ENTRY_OWN | ENTRY_IGNORED | ENTRY_PACKAGES) &&
		git->guarded.count < MOUNTED_MAX) ||
	       has_something_to_hide(git->plan, folder);
}

static const struct tree *add_tree(struct plan *plan, const char *top, const struct gitload *load)
{
	struct tree *trees = pool_grow(&plan->pool, plan->guarded.trees, plan->guarded.tree_count,
				       sizeof(*trees));
	if (!trees)
		return NULL;
	plan->guarded.trees = trees;
	trees[plan->guarded.tree_count] = git_view_add_ignores(plan, top, load);
	return &trees[plan->guarded.tree_count++];
}

/* Returns whether the repository has mounts. It has no working tree if `top` is NULL. */
static bool guard_repository(struct git_plan *git, const struct gitrepo *repo)
{
	struct plan *plan = git->plan;
	const char *path = repo->common_dir;
	const struct folder *folder = manifest_folder(git->manifest, path);
	if (strings_have(&git->guarded, path))
		return true;
	if (!is_writable(plan, path) || folder_has(folder, ENTRY_SKIPPED) ||
	    (folder && !deserves_mounts(git, folder)))
		return false;
	strings_add(&plan->pool, &git->guarded, path);

	struct gitload load = git_view_load(plan, path, repo->git_dir);
	for (size_t i = 1; i < load.files.count; i++)
		git_view_guard_include(plan, load.files.items[i]);
	git_view_copy_config(
		plan, path, "config",
		&(struct git_view){ &load.config,
				    repo->top ? add_tree(plan, repo->top, &load) : NULL });
	if (!folder || folder_file(folder, "config.worktree"))
		git_view_copy_config(plan, path, "config.worktree", NULL);
	if (folder_child(folder, "hooks"))
		plan_add_guard(plan,
			       (struct guard){ STEP_PROTECT, path_join(&plan->pool, path, "hooks"),
					       FROM_GIT_HOOKS });
	else
		protect_if_present(plan, path, "hooks", FROM_GIT_HOOKS);
	plan_add_guard(plan, (struct guard){ STEP_PIN, path, .origin = FROM("git folder") });
	guard_worktrees(plan, folder_child(folder, "worktrees"));
	return true;
}

/* A worktree that lies within the shared folders stays the command's to remove. */
static void guard_working_tree(struct git_plan *git, const struct gitrepo *repo, bool is_granted)
{
	struct plan *plan = git->plan;
	bool is_linked = !same(repo->git_dir, repo->common_dir);
	if ((is_linked && !is_granted) || (!guard_repository(git, repo) && !is_granted))
		return;
	if (is_linked)
		protect_pointers(plan, repo->git_dir);

	const char *dot_git = path_join(&plan->pool, repo->top, ".git");
	if (same(dot_git, repo->git_dir))
		return;
	struct resolved route;
	resolve_path(&plan->pool, dot_git, &route);
	if (S_ISDIR(route.st.st_mode))
		plan_pin_links(plan, &route, FROM("git folder"));
	else
		plan_protect(plan, dot_git, FROM("git's pointer to its folder"));
}

void plan_guard_repositories(struct plan *plan, struct workspace *workspace)
{
	struct git_plan git = { plan, &workspace->survey.manifest };
	struct gitrepo repo;
	if (plan->draft->repo.top)
		guard_working_tree(&git, &plan->draft->repo, true);
	FOR_EACH_FOLDER (folder, git.manifest)
		if ((folder_child(folder, ".git") || folder_file(folder, ".git")) &&
		    !same(folder->path, plan->draft->repo.top ?: "") &&
		    gitrepo_open_claimed(&plan->pool, pool_string(&plan->pool, folder->path),
					 &repo))
			guard_working_tree(&git, &repo,
					   strings_have(&plan->writable, folder->path));

	FOR_EACH_FOLDER (folder, git.manifest) {
		if (!folder_has(folder, ENTRY_GIT) || folder_file(folder, "commondir"))
			continue;
		const char *path = pool_string(&plan->pool, folder->path);
		guard_repository(&git, &(struct gitrepo){ NULL, path, path });
	}
	plan->pool.failed |= git.tracked.pool.failed;
	tracked_free(&git.tracked);
}
