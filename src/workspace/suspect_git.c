/* Which of git's own files may stay as a command has written them. Their content is untrusted. */
#include "base/path.h"
#include "base/resolve.h"
#include "workspace/git/lines.h"
#include "workspace/git/repo.h"
#include "workspace/suspect.h"

#define CONFIG_ENTRIES_MAX 2048 /* more than the baseline has */

/* A submodule's config says where its files lie, which is safe while they are watched too. */
static bool is_safe_worktree(struct judge *judge, struct pool *pool, const struct suspect *suspect,
			     const struct gitconfig *config)
{
	const char *worktree = gitconfig_get(config, "core", "worktree");
	struct resolved top;
	if (!worktree || !folder_has(suspect->folder->parent, ENTRY_IN_GIT))
		return false;
	resolve_from(pool, suspect->folder->path, worktree, &top);
	return run_holder(judge->run, RUN_WRITABLE, top.path) && !strstr(top.path, "/.git");
}

static bool parse_config(struct pool *pool, const struct text *text, struct gitconfig *config)
{
	return text->size <= GITCONFIG_BYTES_MAX &&
	       gitconfig_parse(pool, pool_text(pool, text), text->size, config,
			       &(struct error){ 0 }) == 0;
}

/* Returns what is wrong with a git config, or NULL. `safe` gets what may stay of it. */
static const char *sift_config(struct judge *judge, struct pool *pool,
			       const struct suspect *suspect, struct text *safe)
{
	AUTO_POOL struct pool scratch = { 0 };
	struct gitconfig before = { 0 }, now = { 0 }, kept = { 0 };
	if (suspect->old)
		store_read(&judge->workspace->survey.store, &suspect->old->entry,
			   GITCONFIG_BYTES_MAX, safe);
	parse_config(&scratch, safe, &before);
	if (!parse_config(&scratch, &suspect->content, &now) ||
	    now.count > before.count + CONFIG_ENTRIES_MAX)
		return "git config that hutch can't check";

	const struct gitconfig_entry *refused =
		git_config_sift(&scratch, &before, &now, judge->is_final,
				is_safe_worktree(judge, pool, suspect, &now), &kept);
	pool->failed |= scratch.failed;
	if (!refused)
		return NULL;
	safe->size = 0;
	gitconfig_write(&kept, safe);
	return pool_printf(pool, "git config that changes %s",
			   gitconfig_key_text(&scratch, refused));
}

static bool leads_to_watched_folder(struct judge *judge, struct pool *pool,
				    const struct suspect *suspect)
{
	struct resolved route;
	const char *line = text_string(&suspect->content);
	if (!S_ISLNK(suspect->file->entry.mode))
		line = after_prefix(line, "gitdir: ");
	if (!line)
		return true;
	size_t size = strlen(line);
	while (size > 0 && strchr("\r\n", line[size - 1]))
		size--;
	resolve_from(pool, suspect->folder->path, pool_copy(pool, line, size), &route);

	/* A link on the way could be turned elsewhere later. */
	return route.links.count == 0 && run_holder(judge->run, RUN_WRITABLE, route.path);
}

/* In a linked worktree's own folder it names the repository. Anywhere else it swaps the config. */
static bool is_worktrees_commondir(const struct suspect *suspect)
{
	const struct folder *worktrees = suspect->folder->parent;
	return worktrees && same(worktrees->name, "worktrees") &&
	       folder_has(worktrees->parent, ENTRY_GIT) &&
	       listed((const char *const[]){ "../..", "../..\n", NULL },
		      text_string(&suspect->content));
}

static void check_todo(struct judge *judge, const struct suspect *suspect)
{
	const char *todo = text_string(&suspect->content);
	if (judge->is_final &&
	    (strlen(todo) != suspect->content.size || gitlines_todo_runs_commands(todo)) &&
	    !suspect_find_version(judge, suspect->path.text, suspect)) {
		findings_add(
			&judge->workspace->findings, ACTION_REPORTED, suspect->path.text,
			"%s holds commands that `git rebase --continue` would run. Look at it before you work there",
			suspect->path.text);
		suspect_remember(judge, suspect);
	}
}

static void check_worktree(struct judge *judge, struct pool *pool, const struct suspect *suspect)
{
	const char *back =
		gitrepo_pointer(pool, path_join(pool, suspect->folder->path, "gitdir"), "");
	if (!judge->is_final || !back || resolve_finds(pool, back, &(struct stat){ 0 }) ||
	    run_holder(judge->run, RUN_WRITABLE, back))
		return;
	const char *top = path_parent(pool, back);
	findings_add(
		&judge->workspace->findings, ACTION_REPORTED, top,
		"the git worktree %s is gone: outside the workspace, files go with the sandbox. Its commits are safe; `git worktree prune` frees its branch",
		top);
	suspect_remember(judge, suspect);
}

const char *suspect_object_to_git_file(struct judge *judge, struct pool *pool,
				       const struct suspect *suspect, struct text *safe)
{
	switch (suspect->role) {
	case GIT_FILE_CONFIG:
		return sift_config(judge, pool, suspect, safe);
	case GIT_FILE_COMMONDIR:
		if (!is_worktrees_commondir(suspect))
			return "a pointer to another git config";
		check_worktree(judge, pool, suspect);
		return NULL;
	case GIT_FILE_TODO:
		check_todo(judge, suspect);
		return NULL;
	case GIT_FILE_HOOK:
		return "a git hook";
	case GIT_FILE_LINK:
		return "a link in place of a part of a git folder";
	default:
		return leads_to_watched_folder(judge, pool, suspect)
			       ? NULL
			       : "a pointer to a git folder that hutch can't check";
	}
}
