#include "workspace/git/worktrees.h"

#include "base/dir.h"
#include "base/path.h"
#include "workspace/git/repo.h"

#define WORKTREES_MAX 1024
#define BIRTH_GAP_NS_MAX (INT64_C(2) * 1000000000)

const char *worktrees_find_top(struct pool *pool, const char *folder)
{
	for (; folder[0] == '/' && folder[1]; folder = path_parent(pool, folder))
		if (gitrepo_has(pool, folder, ".git"))
			return folder;
	return NULL;
}

/* Negative if the file system doesn't say. */
static int64_t birth_ns(const char *path)
{
	struct statx st;
	if (statx(AT_FDCWD, path, AT_SYMLINK_NOFOLLOW, STATX_BTIME, &st) < 0 ||
	    !(st.stx_mask & STATX_BTIME))
		return -1;
	return st.stx_btime.tv_sec * 1000000000 + st.stx_btime.tv_nsec;
}

/*
 * `git worktree add` makes the entry in the repository, and the folder right after it. No call sets
 * a time of birth, so this rules out a folder that was there before, and one that has taken the
 * place of a deleted worktree.
 */
static bool was_made_with_entry(const struct gitrepo *repo)
{
	int64_t entry_ns = birth_ns(repo->git_dir), gap_ns = birth_ns(repo->top) - entry_ns;
	return entry_ns > 0 && gap_ns >= 0 && gap_ns <= BIRTH_GAP_NS_MAX;
}

/* The folder that the repository's working trees share, or NULL. */
static const char *proven_common_dir(struct pool *pool, const char *top)
{
	struct gitrepo repo;
	if (!gitrepo_open(pool, top, &repo) || !repo.top)
		return NULL;
	bool is_main = same(repo.git_dir, path_join(pool, top, ".git"));
	bool is_linked = !same(repo.git_dir, repo.common_dir) && was_made_with_entry(&repo);
	return is_main || is_linked ? repo.common_dir : NULL;
}

static struct strings list_claimed(struct pool *pool, const char *common_dir)
{
	struct strings tops = { 0 };
	if (same(path_name(common_dir), ".git"))
		strings_add(pool, &tops, path_parent(pool, common_dir));
	const char *entries = path_join(pool, common_dir, "worktrees"), *name;
	AUTO_DIR struct dir dir;
	dir_open(&dir, AT_FDCWD, entries);
	for (size_t count = 0; (name = dir_next(&dir)); count++) {
		if (count == WORKTREES_MAX)
			return (struct strings){ 0 };
		const char *dot_git =
			gitrepo_pointer(pool, pool_printf(pool, "%s/%s/gitdir", entries, name), "");
		if (dot_git)
			strings_add_new(pool, &tops, path_parent(pool, dot_git));
	}
	return tops;
}

/* A sandbox can run `git worktree add` itself, for any folder inside its own working tree. */
static bool is_nested(struct pool *pool, const char *top, const char *common_dir)
{
	while ((top = worktrees_find_top(pool, path_parent(pool, top)))) {
		const char *git_dir = gitrepo_claimed_dir(pool, top);
		if (git_dir && path_within(git_dir, common_dir))
			return true;
	}
	return false;
}

const char *worktrees_doubt(struct pool *pool, const char *top)
{
	struct gitrepo repo;
	if (!top || !gitrepo_open(pool, top, &repo) || !repo.top ||
	    same(repo.git_dir, repo.common_dir))
		return NULL;
	if (is_nested(pool, top, repo.common_dir))
		return "it lies inside another, where a sandbox could have made it";
	if (birth_ns(top) < 0)
		return "its file system doesn't record when folders were made";
	return was_made_with_entry(&repo) ? NULL : "its folder was not made by git worktree add";
}

struct strings worktrees_list_others(struct pool *pool, const char *top)
{
	struct strings others = { 0 };
	const char *common_dir = top ? proven_common_dir(pool, top) : NULL;
	if (!common_dir || is_nested(pool, top, common_dir))
		return others;
	const struct strings claimed = list_claimed(pool, common_dir);
	for (size_t i = 0; i < claimed.count; i++)
		if (!same(claimed.items[i], top) &&
		    same(proven_common_dir(pool, claimed.items[i]) ?: "", common_dir))
			strings_add(pool, &others, claimed.items[i]);
	return others;
}
