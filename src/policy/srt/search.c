#include "policy/srt/search.h"

#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/dir.h"
#include "base/expand.h"
#include "base/path.h"

/* The last is the one that allowGitConfig frees. */
static const char *const GUARDED[] = {
	".bashrc",    ".bash_profile",  ".profile",         ".zshrc",     ".zprofile",
	".gitconfig", ".gitmodules",    ".ripgreprc",       ".mcp.json",  ".vscode",
	".idea",      ".claude/agents", ".claude/commands", ".git/hooks", ".git/config",
};

/* The sandbox has its own of these beneath a broader grant, or they hold only programs. */
static const char *const NO_SOCKETS[] = { "/proc",    "/sys", "/dev",       "/run", "/tmp",
					  "/var/tmp", "/usr", "/nix/store", NULL };

enum verdict {
	PASS,
	TAKE,
	ENTER
};

struct search {
	struct pool *pool;
	enum verdict (*judge)(const struct search *search, const char *path, unsigned char type,
			      int depth);
	size_t guarded_count, name_count;
	int depth_max;
	const struct strings *skipped;
	struct strings *paths;
	struct error *err;
};

static int walk(struct search *search, const char *folder, int depth)
{
	if (depth > EXPAND_DEPTH_MAX)
		return refuse(search->err, "folders are nested more than %d deep at %s",
			      EXPAND_DEPTH_MAX, folder);
	AUTO_POOL struct pool pool = { 0 };
	AUTO_DIR struct dir dir;
	dir_open(&dir, AT_FDCWD, folder);
	for (const char *name; (name = dir_next(&dir));) {
		if (++search->name_count > SRT_SEARCH_NAMES_MAX)
			return refuse(search->err, "there are more than %d names. Share less",
				      SRT_SEARCH_NAMES_MAX);
		const char *path = path_join(&pool, folder, name);
		enum verdict verdict = search->judge(search, path, dir.type, depth);
		if (verdict == TAKE)
			strings_add(search->pool, search->paths, pool_string(search->pool, path));
		if (verdict == ENTER && walk(search, path, depth + 1) < 0)
			return search->err->code;
	}

	/* The command could open up a folder of ours that we can't list. */
	struct stat st;
	if (dir.error < 0 && dir.error != -ENOTDIR && lstat(folder, &st) == 0 &&
	    (dir.error != -EACCES || st.st_uid == geteuid()))
		return fail(search->err, dir.error, "list %s", folder);
	return pool_check(&pool, search->err);
}

static enum verdict judge_setting(const struct search *search, const char *path, unsigned char type,
				  int depth)
{
	for (size_t i = 0; i < search->guarded_count; i++) {
		size_t at = excess(strlen(path), strlen(GUARDED[i]));
		if (at > 0 && path[at - 1] == '/' && strcasecmp(path + at, GUARDED[i]) == 0)
			return strings_have(search->paths, path) ? PASS : TAKE;
	}
	return type == DT_DIR && depth < search->depth_max && !same(path_name(path), "node_modules")
		       ? ENTER
		       : PASS;
}

int srt_search_settings(struct pool *pool, const char *folder, int depth, bool allows_git_config,
			struct strings *paths, struct error *err)
{
	struct search search = { pool,
				 judge_setting,
				 .guarded_count = COUNT_OF(GUARDED) - allows_git_config,
				 .depth_max = depth,
				 .paths = paths,
				 .err = err };
	struct stat st;
	bool has_git = stat(path_join(pool, folder, ".git"), &st) == 0 && S_ISDIR(st.st_mode);
	for (size_t i = 0; i < search.guarded_count; i++)
		if (has_git || !after_prefix(GUARDED[i], ".git/"))
			strings_add_new(pool, paths, path_join(pool, folder, GUARDED[i]));
	return walk(&search, folder, 1);
}

static enum verdict judge_socket(const struct search *search, const char *path, unsigned char type,
				 int depth)
{
	(void)depth;
	if (type == DT_DIR)
		return listed(NO_SOCKETS, path) || strings_have(search->skipped, path) ? PASS
										       : ENTER;
	return type == DT_SOCK ? TAKE : PASS;
}

int srt_search_sockets(struct pool *pool, const char *folder, const struct strings *skipped,
		       struct strings *paths, struct error *err)
{
	struct search search = { pool, judge_socket, .skipped = skipped, .paths = paths,
				 .err = err };
	return walk(&search, folder, 1);
}

static enum verdict judge_link(const struct search *search, const char *path, unsigned char type,
			       int depth)
{
	(void)search, (void)path, (void)depth;
	return type == DT_DIR ? ENTER : type == DT_LNK ? TAKE : PASS;
}

int srt_search_links(struct pool *pool, const char *folder, struct strings *paths,
		     struct error *err)
{
	return walk(&(struct search){ pool, judge_link, .paths = paths, .err = err }, folder, 1);
}
