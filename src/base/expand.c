#include "base/expand.h"

#include <fnmatch.h>
#include <unistd.h>

#include "base/dir.h"
#include "base/path.h"
#include "base/resolve.h"

struct search {
	struct pool *pool;
	struct strings *matches;
	struct error *err;
};

static int descend(const struct search *search, const char *path, const char *pattern, int depth);

bool expand_has_pattern(const char *text)
{
	return strpbrk(text, "*?[") != NULL;
}

static int add_match(const struct search *search, const char *path)
{
	struct stat st;
	if (lstat(path, &st) < 0)
		return errno == ENOENT || errno == ENOTDIR
			       ? 0
			       : fail(search->err, -errno, "inspect %s", path);
	if (search->matches->count >= EXPAND_MATCHES_MAX)
		return refuse(search->err, "more than %d paths match; name their folder instead",
			      EXPAND_MATCHES_MAX);
	strings_add(search->pool, search->matches, pool_string(search->pool, path));
	return 0;
}

/* Whether a folder is closed to us for good: its owner could open it up, but we are not that. */
static bool out_of_reach(const struct resolved *folder)
{
	return folder->st.st_uid != geteuid() && access(folder->path, X_OK) < 0;
}

/* Tries each name in the folder `path` against `part`, the first part of `pattern`. */
static int match_names(const struct search *search, const char *path, const char *pattern,
		       const char *part, int depth)
{
	AUTO_POOL struct pool pool = { 0 };
	struct resolved folder;
	int status = resolve_path(&pool, path, &folder);
	if (status == -ENOENT || status == -ENOTDIR || status == -ELOOP ||
	    (status == 0 && !S_ISDIR(folder.st.st_mode)))
		return 0;

	bool any_depth = same(part, "**");
	const char *rest = any_depth ? pattern : pattern + strlen(part);
	AUTO_DIR struct dir dir;
	dir_open(&dir, AT_FDCWD, folder.path);
	for (const char *name; (name = dir_next(&dir));) {
		if (any_depth ? dir.type != DT_DIR : fnmatch(part, name, 0) != 0)
			continue;
		status = descend(search, path_join(&pool, path, name), rest, depth + 1);
		if (status < 0)
			return status;
	}
	if (dir.error < 0 && !(dir.error == -EACCES && out_of_reach(&folder)))
		return fail(search->err, dir.error, "list %s", path);
	return pool_check(&pool, search->err);
}

static int descend(const struct search *search, const char *path, const char *pattern, int depth)
{
	pattern += strspn(pattern, "/");
	if (pattern[0] == '\0')
		return add_match(search, path);
	if (depth > EXPAND_DEPTH_MAX)
		return refuse(search->err, "folders are nested more than %d deep at %s",
			      EXPAND_DEPTH_MAX, path);

	AUTO_POOL struct pool pool = { 0 };
	const char *part = pool_copy(&pool, pattern, strcspn(pattern, "/"));
	const char *rest = pattern + strlen(part);
	const char *literal = path_join(&pool, path, part);
	if (pool.failed)
		return pool_check(&pool, search->err);
	if (!expand_has_pattern(part))
		return descend(search, literal, rest, depth + 1);

	if (same(part, "**")) {
		int status = descend(search, path, rest, depth + 1);
		if (status < 0 || rest[0] == '\0')
			return status;
	}
	return match_names(search, path, pattern, part, depth);
}

int expand_pattern(struct pool *pool, const char *folder, const char *pattern,
		   struct strings *matches, struct error *err)
{
	const struct search search = { .pool = pool, .matches = matches, .err = err };
	return descend(&search, folder, pattern, 0);
}
