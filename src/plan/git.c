/* Finds the repositories in reach, shares what git needs of them, and guards what it would run. */
#include "base/dir.h"
#include "plan/git_view.h"
#include "plan/parts.h"

#define TREES_MAX 1024
#define MODULE_DEPTH_MAX 16

struct git_plan {
	struct plan *plan;
	struct gitconfig personal;
	struct strings guarded; /* git folders */
	size_t folders_seen;
	uint64_t index_budget_bytes;
};

static int guard_git_dir(struct git_plan *git, const char *git_dir, struct tree *tree, int depth,
			 struct error *err);

static bool is_writable(const struct plan *plan, const char *path)
{
	return path_holder(path, &plan->writable) != NULL;
}

static void protect_if_present(struct plan *plan, const char *folder, const char *name,
			       const char *origin)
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
	     !path_within(plan->real_home, top); top = path_parent(&plan->pool, top)) {
		if (!gitrepo_open(&plan->pool, top, repo))
			continue;
		if (!repo->top || !gitrepo_has(&plan->pool, repo->git_dir, "HEAD") ||
		    !has_owner(plan, top, own.st_uid) ||
		    !has_owner(plan, repo->common_dir, own.st_uid))
			*repo = (struct gitrepo){ 0 };
		return;
	}
}

static void share_folder(struct plan *plan, const char *path, bool writable, const char *origin)
{
	struct resolved folder;
	if (!is_writable(plan, path) && resolve_path(&plan->pool, path, &folder) == 0 &&
	    folder.links.count == 0 && !path_within(plan->real_home, folder.path))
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
	share_folder(plan, repo->top, false, "the rest of the git working tree");
	share_folder(plan, repo->common_dir, true, "the workspace's git folder");
}

/* A link that stands in for a folder is pinned. What it leads to is inspected after the run. */
static void pin_if_link(struct plan *plan, const char *path)
{
	struct resolved route;
	resolve_path(&plan->pool, path, &route);
	plan_pin_links(plan, &route, "git folder");
}

static int guard_modules(struct git_plan *git, const char *folder, bool is_git_dir, int depth,
			 struct error *err)
{
	struct plan *plan = git->plan;
	AUTO_DIR struct dir dir;
	if (dir_open(&dir, AT_FDCWD, folder) == -ELOOP)
		pin_if_link(plan, folder);

	for (const char *name; (name = dir_next(&dir));) {
		if (is_git_dir && gitrepo_is_own_folder(name))
			continue;
		const char *path = path_join(&plan->pool, folder, name);
		if (dir.type == DT_LNK && !is_git_dir)
			pin_if_link(plan, path);
		if (dir.type != DT_DIR)
			continue;
		if (depth > MODULE_DEPTH_MAX || ++git->folders_seen > PLAN_STEPS_MAX)
			return refuse(err, "there are too many submodule folders at %s", folder);
		bool is_module = gitrepo_looks_like_git_dir(&plan->pool, path);
		if ((is_module && guard_git_dir(git, path, NULL, depth + 1, err) < 0) ||
		    guard_modules(git, path, is_module, depth + 1, err) < 0)
			return err->code;
	}

	/* A folder that we can't list could hold a config with credentials. */
	pool_note(&plan->pool, dir.error, folder);
	return dir.error == -EACCES ? fail(err, dir.error, "list %s", folder) : 0;
}

static void protect_pointers(struct plan *plan, const char *git_dir)
{
	protect_if_present(plan, git_dir, "commondir", "git's pointer to its folder");
	protect_if_present(plan, git_dir, "gitdir", "git's pointer to its folder");
}

/* A worktree that is out of sight looks stale to git, which would prune it. */
static void stand_in_for_worktree(struct plan *plan, const char *git_dir, const char *dot_git)
{
	protect_pointers(plan, git_dir);
	plan_add_file(plan, dot_git, pool_printf(&plan->pool, "gitdir: %s\n", git_dir), "git");
}
static int guard_worktrees(struct git_plan *git, const char *common_dir, int depth,
			   struct error *err)
{
	struct plan *plan = git->plan;
	const char *folder = path_join(&plan->pool, common_dir, "worktrees");
	AUTO_DIR struct dir dir;
	if (dir_open(&dir, AT_FDCWD, folder) == -ELOOP)
		pin_if_link(plan, folder);

	for (const char *name; (name = dir_next(&dir)) && plan->guard_count <= PLAN_STEPS_MAX;) {
		const char *own = path_join(&plan->pool, folder, name);
		const char *back =
			gitrepo_pointer(&plan->pool, path_join(&plan->pool, own, "gitdir"), "");
		struct stat st;
		if (back && is_writable(plan, back))
			strings_add(&plan->pool, &plan->worktrees, path_parent(&plan->pool, back));
		else if (back && same(path_name(back), ".git") &&
			 resolve_finds(&plan->pool, back, &st))
			stand_in_for_worktree(plan, own, back);
		git_view_copy_config(plan, own, "config.worktree", NULL);
		if (guard_modules(git, path_join(&plan->pool, own, "modules"), false, depth + 1,
				  err) < 0)
			return err->code;
	}
	pool_note(&plan->pool, dir.error, folder);
	return 0;
}

/* Hooks may have been moved into the working tree, and config may include files from there. */
static void guard_configured_paths(struct git_plan *git, const struct gitload *load,
				   const char *top)
{
	struct plan *plan = git->plan;
	for (size_t i = 1; i < load->files.count; i++)
		git_view_guard_include(plan, load->files.items[i]);

	static const char *const KEYS[] = { "hookspath", "fsmonitor" };
	for (size_t i = 0; top && i < COUNT_OF(KEYS); i++) {
		const char *value = gitconfig_get(&load->config, "core", KEYS[i]);
		if (!value)
			value = gitconfig_get(&git->personal, "core", KEYS[i]);
		if (value && value[0] && (i == 0 || strchr(value, '/')))
			plan_protect(plan, gitload_path(load, top, value), "git hooks");
	}
}

static const char *submodule_top(struct plan *plan, const char *git_dir,
				 const struct gitconfig *config)
{
	const char *worktree = gitconfig_get(config, "core", "worktree");
	if (!worktree)
		return NULL;
	struct resolved top;
	resolve_path(&plan->pool, path_join(&plan->pool, git_dir, worktree), &top);
	return top.path;
}

/* `tree` is NULL for a git folder that was found beneath another. */
static int guard_git_dir(struct git_plan *git, const char *git_dir, struct tree *tree, int depth,
			 struct error *err)
{
	struct plan *plan = git->plan;
	if (!is_writable(plan, git_dir))
		return 0;
	bool is_new = strings_add_new(&plan->pool, &git->guarded, git_dir);
	if (!is_new && !tree)
		return 0;

	struct gitload load = git_view_load(plan, git_dir, tree ? tree->repo.git_dir : git_dir);
	const char *top = tree ? tree->repo.top : submodule_top(plan, git_dir, &load.config);
	guard_configured_paths(git, &load, top);
	if (tree)
		tree->source.hash_size = gitrepo_hash_size(&load.config);
	if (!is_new)
		return 0;

	if (tree)
		tree->ignore_path = git_view_add_ignores(plan, tree->top);
	git_view_copy_config(plan, git_dir, "config", &(struct git_view){ &load.config, tree });
	git_view_copy_config(plan, git_dir, "config.worktree", NULL);
	protect_if_present(plan, git_dir, "hooks", "git hooks");
	plan_add_guard(plan, (struct guard){ STEP_PIN, git_dir, .origin = "git folder" });

	if (guard_modules(git, path_join(&plan->pool, git_dir, "modules"), false, depth + 1, err) <
	    0)
		return err->code;
	return guard_worktrees(git, git_dir, depth, err);
}

static void guard_pointers(struct plan *plan, const struct tree *tree)
{
	struct stat st;
	const char *dot_git = path_join(&plan->pool, tree->top, ".git");
	int status = pool_note(&plan->pool, stat(dot_git, &st) < 0 ? -errno : 0, dot_git);
	if (status == 0 && !S_ISDIR(st.st_mode))
		plan_protect(plan, dot_git, "git's pointer to its folder");
	else
		pin_if_link(plan, dot_git);

	const struct gitrepo *repo = &tree->repo;
	if (repo->top && !same(repo->git_dir, repo->common_dir))
		protect_pointers(plan, repo->git_dir);
}

static int add_tree(struct git_plan *git, struct tree tree, struct error *err)
{
	struct plan *plan = git->plan;
	for (size_t i = 0; i < plan->tree_count; i++)
		if (same(plan->trees[i].top, tree.top))
			return 0;
	if (plan->tree_count >= TREES_MAX)
		return refuse(err, "more than %d git working trees are in reach", TREES_MAX);

	tree.source = (struct submodules_source){ tree.repo.top, tree.repo.git_dir,
						  GITINDEX_SHA1_BYTES, plan->memo_folder };
	if (tree.is_granted && gitrepo_is_bare(&plan->pool, tree.top) &&
	    guard_git_dir(git, tree.top, NULL, 0, err) < 0)
		return err->code;
	guard_pointers(plan, &tree);
	if (tree.repo.top) {
		if (guard_git_dir(git, tree.repo.common_dir, &tree, 0, err) < 0)
			return err->code;
		submodules_list(&plan->pool, &tree.source, &git->index_budget_bytes,
				&tree.submodules);
	}

	struct tree *trees = pool_grow(&plan->pool, plan->trees, plan->tree_count, sizeof(tree));
	if (!trees)
		return pool_check(&plan->pool, err);
	trees[plan->tree_count++] = tree;
	plan->trees = trees;
	return 0;
}

/* Only the workspace brings its git folder along. Any other is guarded if it is in reach anyway. */
static int add_other_tree(struct git_plan *git, const char *top, bool is_granted, struct error *err)
{
	struct tree tree = { .top = top, .is_granted = is_granted };
	bool has_git = gitrepo_open(&git->plan->pool, top, &tree.repo);
	if (has_git && !tree.repo.top) {
		const char *claimed = gitrepo_claimed_dir(&git->plan->pool, top);
		if (claimed && is_writable(git->plan, claimed))
			tree.repo = (struct gitrepo){ top, claimed, claimed };
	}
	return has_git || is_granted ? add_tree(git, tree, err) : 0;
}

/* A saved list is worth nothing if the command can write it. */
static void find_memo_folder(struct plan *plan)
{
	struct resolved folder;
	resolve_path(&plan->pool, path_join(&plan->pool, plan->state_folder, "memos"), &folder);
	if (!is_writable(plan, folder.path) && !resolved_link_in(&folder, &plan->writable))
		plan->memo_folder = folder.path;
}

int plan_git(struct plan *plan, struct error *err)
{
	struct git_plan git = { .plan = plan, .index_budget_bytes = SUBMODULES_BUDGET_BYTES };
	size_t granted_count = plan->layout.count;
	struct tree own = { .top = plan->workspace, .is_granted = true };
	if (plan->workspace)
		find_workspace_repo(plan, &own.repo);
	find_memo_folder(plan);
	git_view_personal(plan, own.repo.git_dir, &git.personal);

	int status = 0;
	if (plan->workspace)
		status = own.repo.top ? add_tree(&git, own, err)
				      : add_other_tree(&git, own.top, true, err);
	for (size_t i = 0; status == 0 && i < granted_count; i++) {
		const struct step *step = &plan->layout.steps[i];
		if (step_is_writable_share(step) && step->is_dir)
			status = add_other_tree(&git, step->source, true, err);
	}

	/* The list grows as submodules, and then theirs, are added. */
	for (size_t i = 0; i < plan->tree_count; i++) {
		struct strings paths = plan->trees[i].submodules.paths;
		for (size_t j = 0; status == 0 && j < paths.count; j++) {
			struct resolved top;
			resolve_from(&plan->pool, plan->trees[i].repo.top, paths.items[j], &top);
			if (is_writable(plan, top.path))
				status = add_other_tree(&git, top.path, false, err);
		}
	}
	return status;
}
