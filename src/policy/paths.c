#include "policy/paths.h"

#include <ctype.h>
#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/accounts.h"
#include "base/fd.h"
#include "base/path.h"

const char *paths_cwd(struct pool *pool)
{
	char path[PATH_MAX];
	if (getcwd(path, sizeof(path)))
		return pool_string(pool, path);
	pool_note(pool, -errno, "the current folder");
	return NULL;
}

const char *paths_home(struct pool *pool)
{
	const char *home = getenv("HOME"), *name;
	if ((!home || home[0] != '/') && !accounts_find(pool, geteuid(), &name, &home))
		home = "/";
	home = path_clean(pool, home);
	return same(home, "/") || strpbrk(home, ":\n") ? "/home/" FALLBACK_USER : home;
}

const char *paths_xdg_folder(struct pool *pool, const char *home, const char *variable,
			     const char *fallback)
{
	const char *value = getenv(variable);
	return value && value[0] == '/' ? value : path_join(pool, home, fallback);
}

const char *paths_state_folder(struct pool *pool, const char *home)
{
	return path_join(pool, paths_xdg_folder(pool, home, "XDG_STATE_HOME", ".local/state"),
			 "hutch");
}

const char *paths_store(struct pool *pool)
{
	struct resolved folder;
	resolve_path(pool, paths_state_folder(pool, paths_home(pool)), &folder);
	return folder.path;
}

int paths_absolute(struct pool *pool, const char *typed, const char **path, struct error *err)
{
	/* A shell leaves "~" alone in quotes, and after "--read=". */
	bool from_home = same(typed, "~") || after_prefix(typed, "~/");
	*path = typed;
	const char *folder = "/";
	if (typed[0] != '/')
		folder = from_home ? paths_home(pool) : paths_cwd(pool);
	if (!folder)
		return fail(err, -ENOENT, "find the current folder");
	if (from_home)
		typed += 1 + strspn(typed + 1, "/");
	*path = path_join(pool, folder, same(typed, ".") ? "" : typed);
	return pool_check(pool, err);
}

static int check_route(struct pool *pool, const char *writable, const struct resolved *route,
		       struct error *err)
{
	const char *path;
	struct resolved folder;
	if (paths_absolute(pool, writable, &path, err) < 0)
		return err->code;
	resolve_path(pool, path, &folder);

	const char *link = resolved_link_in(route, &(struct strings){ &folder.path, 1 });
	if (!link)
		return 0;
	return refuse(err,
		      "%s is a link, and a sandboxed command could have planted it there. If you "
		      "mean %s, name that",
		      link, route->path);
}

bool paths_could_be_workspace(const char *cwd, const char *real_home)
{
	return cwd && !path_within(real_home, cwd);
}

static bool holds(struct pool *pool, const char *folder, const char *name)
{
	return pool_note(pool, access(path_join(pool, folder, name), F_OK) < 0 ? -errno : 0,
			 folder) == 0;
}

void paths_add_projects(struct pool *pool, const char *folder, const char *real_home,
			struct strings *folders)
{
	for (; paths_could_be_workspace(folder, real_home); folder = path_parent(pool, folder))
		if (holds(pool, folder, ".git") || holds(pool, folder, "hutch.yaml"))
			strings_add_new(pool, folders, folder);
}

static int check_links(struct pool *pool, const struct policy *policy, const struct resolved *route,
		       struct error *err)
{
	struct resolved home, workspace = { 0 };
	struct strings suspects = { 0 };
	const char *cwd = paths_cwd(pool), *path;
	resolve_path(pool, paths_home(pool), &home);
	if (paths_could_be_workspace(cwd, home.path))
		strings_add(pool, &suspects, cwd);
	if (policy->workspace && paths_absolute(pool, policy->workspace, &path, err) == 0) {
		resolve_path(pool, path, &workspace);
		strings_add(pool, &suspects, policy->workspace);
	}
	paths_add_projects(pool, cwd, home.path, &suspects);
	paths_add_projects(pool, workspace.path, home.path, &suspects);
	for (size_t i = 0; i < policy->grant_count; i++)
		if (policy->grants[i].writable)
			strings_add(pool, &suspects, policy->grants[i].source);
	for (size_t i = 0; i < suspects.count; i++)
		if (check_route(pool, suspects.items[i], route, err) < 0)
			return err->code;
	return 0;
}

int paths_resolve(struct pool *pool, const struct policy *policy, const char *typed,
		  struct resolved *resolved, struct error *err)
{
	const char *path;
	*resolved = (struct resolved){ 0 };
	if (paths_absolute(pool, typed, &path, err) < 0)
		return err->code;
	int status = resolve_path(pool, path, resolved);

	if (resolved->links.count > 0 && check_links(pool, policy, resolved, err) < 0)
		return err->code;
	return status < 0 ? fail(err, status, "find %s", resolved->path) : pool_check(pool, err);
}

bool paths_is_stream(const char *typed)
{
	const char *number = after_prefix(typed, "/dev/fd/");
	if (!number)
		number = after_prefix(typed, "/proc/self/fd/");
	if (number)
		return number[strspn(number, "0123456789")] == '\0';
	return listed((const char *const[]){ "/dev/stdin", "/dev/stdout", "/dev/stderr",
					     "/dev/null", NULL },
		      typed);
}

static const char *const TRANSPORTS[] = { "oci:", "oci-archive:", "docker-archive:" };
static const char *const ENDINGS[] = { ".tar", ".tar.gz", ".tgz", ".tar.zst", ".tar.xz", "/" };
const char *paths_without_transport(const char *typed)
{
	for (size_t i = 0; i < COUNT_OF(TRANSPORTS); i++)
		if (after_prefix(typed, TRANSPORTS[i]))
			return typed + strlen(TRANSPORTS[i]);
	return typed;
}

bool paths_is_image(const char *typed)
{
	for (size_t i = 0; i < COUNT_OF(ENDINGS); i++)
		if (ends_with(typed, ENDINGS[i]) && !strchr(typed, ':'))
			return true;
	return strspn(typed, "/.~") > 0 || paths_without_transport(typed) != typed;
}
