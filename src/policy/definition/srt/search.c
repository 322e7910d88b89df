#include "policy/definition/srt/search.h"

#include <strings.h>
#include <unistd.h>

#include "base/dir.h"
#include "base/expand.h"
#include "base/path.h"

/* srt's mandatory denials. The last is the one that allowGitConfig frees. */
static const char *const MANDATORY[] = {
	".bashrc",    ".bash_profile",  ".profile",         ".zshrc",     ".zprofile",
	".gitconfig", ".gitmodules",    ".ripgreprc",       ".mcp.json",  ".vscode",
	".idea",      ".claude/agents", ".claude/commands", ".git/hooks", ".git/config",
};

/* The sandbox has its own of these beneath a broader grant, or they hold only programs. */
static const char *const NO_SOCKETS[] = { "/proc",    "/sys", "/dev",       "/run", "/tmp",
					  "/var/tmp", "/usr", "/nix/store", NULL };

struct search {
	struct pool *pool;
	struct strings *found;
	unsigned char type;            /* the DT_* to find, if it looks for no names */
	size_t mandatory_count;        /* how many of MANDATORY it looks for */
	int depth_max;                 /* for those names */
	const struct strings *skipped; /* folders in which no socket is looked for */
	size_t name_count;
};

static bool matches(const struct search *search, const char *path, unsigned char type)
{
	for (size_t i = 0; i < search->mandatory_count; i++) {
		size_t at = excess(strlen(path), strlen(MANDATORY[i]));
		if (at > 0 && path[at - 1] == '/' && strcasecmp(path + at, MANDATORY[i]) == 0)
			return true;
	}
	return search->mandatory_count == 0 && type == search->type;
}

static bool enters(const struct search *search, const char *folder, int depth)
{
	if (search->mandatory_count > 0)
		return depth < search->depth_max && !same(path_name(folder), "node_modules");
	return search->type != DT_SOCK ||
	       (!listed(NO_SOCKETS, folder) && !strings_have(search->skipped, folder));
}

static int walk(struct search *search, const char *folder, int depth, struct error *err)
{
	if (depth > EXPAND_DEPTH_MAX)
		return refuse(err, "folders are nested more than %d deep at %s", EXPAND_DEPTH_MAX,
			      folder);
	AUTO_POOL struct pool pool = { 0 };
	AUTO_DIR struct dir dir;
	dir_open(&dir, AT_FDCWD, folder);
	for (const char *name; (name = dir_next(&dir));) {
		if (++search->name_count > SRT_SEARCH_NAMES_MAX)
			return refuse(err, "there are more than %d names. Share less",
				      SRT_SEARCH_NAMES_MAX);
		const char *path = path_join(&pool, folder, name);
		if (matches(search, path, dir.type))
			strings_add(search->pool, search->found, pool_string(search->pool, path));
		else if (dir.type == DT_DIR && enters(search, path, depth) &&
			 walk(search, path, depth + 1, err) < 0)
			return err->code;
	}

	/* The command could open up a folder of ours that we can't list. */
	struct stat st;
	if (dir.error < 0 && dir.error != -ENOTDIR && lstat(folder, &st) == 0 &&
	    (dir.error != -EACCES || st.st_uid == geteuid()))
		return fail(err, dir.error, "list %s", folder);
	return pool_check(&pool, err);
}

int srt_search_mandatory(struct pool *pool, const char *folder, int depth, bool allows_git_config,
			 struct strings *paths, struct error *err)
{
	struct strings found = { 0 };
	struct search search = { pool, &found,
				 .mandatory_count = COUNT_OF(MANDATORY) - allows_git_config,
				 .depth_max = depth };
	struct stat st;
	bool has_git = stat(path_join(pool, folder, ".git"), &st) == 0 && S_ISDIR(st.st_mode);
	for (size_t i = 0; i < search.mandatory_count; i++)
		if (has_git || !after_prefix(MANDATORY[i], ".git/"))
			strings_add_new(pool, paths, path_join(pool, folder, MANDATORY[i]));
	int status = walk(&search, folder, 1, err);
	for (size_t i = 0; i < found.count; i++)
		strings_add_new(pool, paths, found.items[i]);
	return status;
}

int srt_search_sockets(struct pool *pool, const char *folder, const struct strings *skipped,
		       struct strings *paths, struct error *err)
{
	return walk(&(struct search){ pool, paths, DT_SOCK, .skipped = skipped }, folder, 1, err);
}

int srt_search_links(struct pool *pool, const char *folder, struct strings *paths,
		     struct error *err)
{
	return walk(&(struct search){ pool, paths, DT_LNK }, folder, 1, err);
}
