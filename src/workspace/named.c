/* Finds the paths that are host-run not by their names, but because something host-run names them.
 */
#include "base/path.h"
#include "base/resolve.h"
#include "workspace/git/load.h"
#include "workspace/git/repo.h"
#include "workspace/git_files.h"
#include "workspace/workspace.h"

#define NAMED_MAX 2048

struct naming {
	struct pool pool;
	const struct workspace *workspace;
	struct strings paths;
};

static void add_if_in_root(struct naming *naming, const char *path, const char *namer)
{
	const struct manifest_root *root = naming->workspace->survey.manifest.roots;
	while (root && !path_within(path, root->top->path))
		root = root->next;

	/* A folder that holds the whole project is no program. */
	if (root && !path_within(namer, path) && !same(path, root->top->path) &&
	    naming->paths.count <= NAMED_MAX)
		strings_add_new(&naming->pool, &naming->paths, path);
}

static void add_route(struct naming *naming, const char *path, const char *namer)
{
	struct resolved route;
	resolve_path(&naming->pool, path, &route);
	for (size_t i = 0; i < route.links.count; i++)
		add_if_in_root(naming, route.links.items[i], namer);
	add_if_in_root(naming, route.path, namer);
}

static void add_programs(struct naming *naming, const struct gitload *load,
			 const struct gitconfig *config, const char *top)
{
	struct strings programs = { 0 };
	for (size_t i = 0; i < config->count; i++)
		git_key_programs(&naming->pool, &config->entries[i], &programs);
	for (size_t i = 0; i < programs.count; i++)
		add_route(naming, gitload_path(load, top, programs.items[i]), top);
}

static void add_config(struct naming *naming, const struct gitrepo *repo, const char *path)
{
	struct gitload load = { &naming->pool, naming->workspace->home, repo->git_dir };
	gitload_file(&load, path, &(struct error){ 0 });
	for (size_t i = 1; i < load.files.count; i++)
		add_route(naming, load.files.items[i], repo->top);
	add_programs(naming, &load, &load.config, repo->top);
}

static void add_repository(struct naming *naming, const struct gitrepo *repo)
{
	const struct workspace *workspace = naming->workspace;
	add_programs(naming, &(struct gitload){ &naming->pool, workspace->home },
		     &workspace->personal, repo->top);
	add_config(naming, repo, path_join(&naming->pool, repo->common_dir, "config"));
	if (manifest_file(&workspace->survey.manifest,
			  path_join(&naming->pool, repo->git_dir, "config.worktree")))
		add_config(naming, repo,
			   path_join(&naming->pool, repo->git_dir, "config.worktree"));
}

static void add_from_folder(struct naming *naming, const struct folder *folder)
{
	struct gitrepo repo = { folder->path, folder->path, folder->path };
	if (folder_child(folder, ".git") || folder_file(folder, ".git")) {
		if (gitrepo_open_claimed(&naming->pool, folder->path, &repo))
			add_repository(naming, &repo);
	} else if (folder_has(folder, ENTRY_GIT) && !folder_has(folder->parent, ENTRY_IN_GIT) &&
		   !same(folder->name, ".git")) {
		add_repository(naming, &repo);
	}

	/* What a link in place of a git folder leads to is a git folder, with rules of its own. */
	FOR_EACH_FILE (file, folder) {
		struct resolved target;
		if (!S_ISLNK(file->entry.mode) || !(file->entry.flags & ENTRY_HOST_RUN) ||
		    (file->entry.flags & ENTRY_SUSPECT))
			continue;
		resolve_from(&naming->pool, folder->path, file->name, &target);
		const struct folder *named =
			manifest_folder(&naming->workspace->survey.manifest, target.path);
		if (!folder_has(named, ENTRY_GIT))
			add_route(naming, path_join(&naming->pool, folder->path, file->name),
				  folder->path);
	}
}

int named_update(struct workspace *workspace, struct error *err)
{
	if (!workspace->home)
		return 0;
	struct naming naming = { .workspace = workspace };
	for (size_t i = 0; i < workspace->absent.count; i++)
		add_if_in_root(&naming, workspace->absent.items[i], "/");
	FOR_EACH_FOLDER (folder, &workspace->survey.manifest)
		if (!folder_has(folder, ENTRY_SKIPPED | ENTRY_CLOSED))
			add_from_folder(&naming, folder);
	strings_sort(&naming.paths);

	int status = pool_check(&naming.pool, err);
	if (status == 0 && naming.paths.count > NAMED_MAX)
		status = refuse(err,
				"git config and links among settings name more than %d paths in %s",
				NAMED_MAX, workspace->survey.manifest.roots->top->path);
	if (status == 0)
		status = survey_set_named(&workspace->survey, &naming.paths, err);
	pool_free(&naming.pool);
	return status;
}
