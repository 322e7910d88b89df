/* Which changes the host would run by itself, and which parts of a git folder are safe to take. */
#include <fnmatch.h>
#include <strings.h>

#include "base/path.h"
#include "workspace/git/keys.h"
#include "workspace/git/lines.h"

#include "changes/review.h"
#include "workspace/rules.h"

#define CONFIG_ENTRIES_MAX 1024

static const char *const SAFE_IN_GIT[] = {
	"HEAD",
	"ORIG_HEAD",
	"FETCH_HEAD",
	"MERGE_HEAD",
	"MERGE_MSG",
	"MERGE_MODE",
	"CHERRY_PICK_HEAD",
	"REVERT_HEAD",
	"index",
	"sharedindex.*",
	"packed-refs",
	"shallow",
	"description",
	"gitdir",
	"locked",
	"info/exclude",
	"info/sparse-checkout",
	"refs/*",
	"logs/*",
	"objects/[0-9a-f][0-9a-f]/*",
	"objects/pack/pack-*",
	"lfs/objects/*",
	"hooks/*.sample",
};

/* Git makes these again when it needs them. */
static const char *const DISPOSABLE_IN_GIT[] = {
	"*.lock",
	"COMMIT_EDITMSG",
	"TAG_EDITMSG",
	"AUTO_MERGE",
	"REBASE_HEAD",
	"SQUASH_MSG",
	"MERGE_RR",
	"gc.*",
	"info/refs",
	"objects/info/packs",
	"objects/info/commit-graph*",
	"objects/pack/multi-pack-index*",
	"objects/*tmp*",
	"lfs/tmp/*",
	"rr-cache/*",
};

static const struct {
	const char *pattern, *mark;
} MARKS[] = {
	{ "*/.github/workflows/*", "a CI workflow" },
	{ "*/.github/actions/*", "a CI workflow" },
	{ "*/.forgejo/workflows/*", "a CI workflow" },
	{ "*/.gitea/workflows/*", "a CI workflow" },
	{ "*/.gitlab-ci.yml", "a CI workflow" },
	{ "*/.circleci/*", "a CI workflow" },
	{ "*/.buildkite/*", "a CI workflow" },
	{ "*/.travis.yml", "a CI workflow" },
	{ "*/azure-pipelines.yml", "a CI workflow" },
	{ "*/Jenkinsfile", "a CI workflow" },
	{ "*/package.json", "it can have install scripts" },
	{ "*/.npmrc", "it steers installs" },
	{ "*/.yarnrc*", "it steers installs" },
	{ "*/binding.gyp", "an install script" },
	{ "*/setup.py", "an install script" },
	{ "*/build.rs", "an install script" },
	{ "*/install.sh", "an install script" },
	{ "*/pyproject.toml", "it can have install scripts" },
	{ "*.pth", "Python runs it at its start" },
	{ "*/.cargo/config*", "it steers builds" },
	{ "*/.gitmodules", "it says where submodules come from" },
};

static bool matches_any(const char *const *patterns, size_t count, const char *path)
{
	for (size_t i = 0; i < count; i++)
		if (fnmatch(patterns[i], path, 0) == 0)
			return true;
	return false;
}

const char *change_in_git_dir(const struct change *change)
{
	const char *rest = change->path + strlen(change->git_dir->path);
	return rest + (rest[0] == '/');
}

static bool has_entry(struct review *review, const struct change *folder, const char *name)
{
	return review_view_mode(review, folder->root, git_dir_path(review, folder, name)) != 0;
}

/* One for a linked worktree or a submodule lies within another. */
static bool is_git_dir(struct review *review, const struct change *change)
{
	if (!S_ISDIR(change->own.st_mode) && !S_ISDIR(change->host.st_mode))
		return false;
	if (!change->git_dir)
		return strcasecmp(path_name(change->path), ".git") == 0;
	const char *inner = change_in_git_dir(change);
	return (after_prefix(inner, "worktrees/") || after_prefix(inner, "modules/")) &&
	       (has_entry(review, change, "HEAD") ||
		review_read_host(review, change->root, git_dir_path(review, change, "HEAD")));
}

static bool is_linked_worktree(const struct change *git_dir)
{
	const struct change *family = git_dir->parent;
	return family && same(path_name(family->path), "worktrees") &&
	       (family->parent ? family->parent->git_dir == family->parent : family->root > 0);
}

/* Whether it is that of a worktree whose own folder is gone, or is about to go. */
static bool is_stale_worktree(struct review *review, const struct change *git_dir)
{
	const char *text = is_linked_worktree(git_dir)
				   ? review_read_host(review, git_dir->root,
						      git_dir_path(review, git_dir, "gitdir"))
				   : NULL;
	if (!text)
		return is_linked_worktree(git_dir);
	const char *pointer = pool_copy(&review->pool, text, strcspn(text, "\n")),
		   *below = path_below(pointer, review->layer->roots[0]);
	return below ? !review_view_mode(review, 0, below)
		     : pointer[0] == '/' && lstat(pointer, &(struct stat){ 0 }) < 0;
}

bool change_is_of_sequence(const struct change *change)
{
	const char *inner = change_in_git_dir(change);
	return after_prefix(inner, "rebase-") || after_prefix(inner, "sequencer");
}

/* A pointer may climb at first, and must then lead down into a git folder of ours. */
static bool leads_to_inner_git_dir(struct review *review, const struct change *change)
{
	struct pool *pool = &review->pool;
	const char *target = after_prefix(
		review_read_view(review, change->root, change->path) ?: "", "gitdir: ");
	size_t size = target ? strcspn(target, "\r\n") : 0;
	if (size == 0 || target[size + strspn(target + size, "\r\n")])
		return false;
	const char *rest = target = pool_copy(pool, target, size);
	while (after_prefix(rest, "../"))
		rest += strlen("../");
	const char *folder =
		path_parent(pool, path_join(pool, review->layer->roots[0], change->path));
	const char *full = path_clean(pool, path_join(pool, folder, target)),
		   *below = path_below(full, review->layer->roots[0]);
	if (strstr(rest, ".."))
		return false;
	if (!below && review->layer->root_count > 1 && path_within(full, review->layer->roots[1]))
		below = pool_printf(pool, ".git/%s", path_below(full, review->layer->roots[1]));
	const char *rooted = pool_printf(pool, "/%s", below ?: "");
	return strstr(rooted, "/.git/modules/") || strstr(rooted, "/.git/worktrees/");
}

/* A submodule's config says where its files lie, which is safe while that is in the workspace. */
static bool is_worktree_within(struct review *review, size_t root, const char *path,
			       const struct gitconfig_entry *entry)
{
	struct pool *pool = &review->pool;
	if (!gitconfig_is(entry, "core", "worktree") || !entry->value)
		return false;
	const char *folder = path_parent(pool, path_join(pool, review->layer->roots[root], path));
	const char *below = path_below(path_clean(pool, path_join(pool, folder, entry->value)),
				       review->layer->roots[0]);
	return below && !strstr(below, ".git");
}

/* Returns the risk in a config file, or NULL. With `trusts_host`, what the host's has already is
 * none. */
static const char *config_risk(struct review *review, size_t root, const char *path,
			       bool trusts_host)
{
	struct pool *pool = &review->pool;
	struct gitconfig own = { 0 }, host = { 0 }, addresses = { 0 };
	struct error ignored;
	const char *text = review_read_view(review, root, path),
		   *before = trusts_host ? review_read_host(review, root, path) : NULL;
	if (!text || gitconfig_parse(pool, text, strlen(text), &own, &ignored) < 0 ||
	    own.count > CONFIG_ENTRIES_MAX)
		return "git config that hutch can't check";
	if (before)
		gitconfig_parse(pool, before, strlen(before), &host, &ignored);
	for (size_t i = 0; i < own.count; i++)
		if (gitkeys_is_address(&own.entries[i]) &&
		    gitkeys_is_safe(&own.entries[i], &addresses))
			gitconfig_add(pool, &addresses, &own.entries[i]);
	for (size_t i = 0; i < own.count; i++) {
		const struct gitconfig_entry *entry = &own.entries[i];
		bool moves_remote =
			entry->name && gitkeys_is_address(entry) && gitconfig_has_key(&host, entry);
		if (entry->name && !gitconfig_agree(&host, &own, entry) &&
		    (moves_remote || !(gitkeys_is_safe(entry, &addresses) ||
				       is_worktree_within(review, root, path, entry))))
			return pool_printf(pool, "git config that sets %s",
					   gitconfig_key_text(pool, entry));
	}
	return NULL;
}

/* These names count wherever they stand, since a pointer could make any folder a git folder. */
static const char *git_file_risk(struct review *review, const struct change *change,
				 const char *inner)
{
	const char *name = path_name(inner);
	bool is_config =
		strcasecmp(name, "config") == 0 || strcasecmp(name, "config.worktree") == 0;
	if (!S_ISREG(change->own.st_mode))
		return "a link or a FIFO in a git folder";
	if (!ends_with(name, ".sample") &&
	    (after_prefix(inner, "hooks/") || (change->own.st_mode & 0111)))
		return "a git hook";
	if (strcasecmp(name, "commondir") == 0) {
		const char *target = review_read_view(review, change->root, change->path);
		if (same(inner, name) && is_linked_worktree(change->git_dir) && target &&
		    same(target, "../..\n"))
			return NULL;
		return "a pointer to another git config";
	}

	/* A branch may be called "config". */
	if (is_config &&
	    !gitlines_is_ref_or_log(review_read_view(review, change->root, change->path)))
		return config_risk(review, change->root, change->path, true);
	if (after_prefix(inner, "refs/replace/"))
		return "it makes git show one object in place of another";
	return matches_any(SAFE_IN_GIT, COUNT_OF(SAFE_IN_GIT), inner)
		       ? NULL
		       : "a part of a git folder that is not known to be safe";
}

static void assess_in_git_dir(struct review *review, struct change *change)
{
	const char *inner = change_in_git_dir(change);
	mode_t host = change->host.st_mode, own = change->own.st_mode;
	bool is_object = after_prefix(inner, "objects/") || after_prefix(inner, "lfs/objects/");
	bool is_named = after_prefix(inner, "refs/") || after_prefix(inner, "logs/");
	if (change->is_same || (host && !own && is_stale_worktree(review, change->git_dir)))
		return;
	if (host && !S_ISREG(review_view_mode(review, change->root,
					      git_dir_path(review, change->git_dir, "HEAD"))))
		change->risk = "it removes a repository or a worktree, with its history";
	else if ((is_object && host && !strstr(inner, "/info/")) ||
		 (!S_ISDIR(own) &&
		  matches_any(DISPOSABLE_IN_GIT, COUNT_OF(DISPOSABLE_IN_GIT), inner)))
		change->is_dropped = true;
	else if (host && own && S_ISDIR(host) != S_ISDIR(own) && !is_named)
		change->risk = "it takes the place of a part of a git folder";
	else if (change_is_of_sequence(change))
		change->risk =
			own ? "an unfinished rebase or the like, which can hold commands" : NULL;
	else if (own)
		change->risk = S_ISDIR(own) ? NULL : git_file_risk(review, change, inner);
	else if (S_ISDIR(host))
		change->is_dropped =
			!after_prefix(inner, "worktrees") && !after_prefix(inner, "modules");
	else if (!matches_any(SAFE_IN_GIT, COUNT_OF(SAFE_IN_GIT), inner))
		change->risk = "it removes a part of a git folder";
}

/* Git takes any folder that has HEAD, objects and refs for a repository, and obeys its config. */
static const char *bare_repository_risk(struct review *review, const struct change *change)
{
	static const char *const PARTS[] = { "HEAD",  "config",          "commondir",
					     "hooks", "config.worktree", NULL };
	const struct change top = { .path = "" }, *folder = change->parent ?: &top;
	const char *name = path_name(change->path);
	if (!listed(PARTS, name) || !has_entry(review, folder, "HEAD") ||
	    S_ISDIR(review_view_mode(review, 0, git_dir_path(review, folder, "HEAD"))))
		return NULL;
	if (has_entry(review, folder, "commondir"))
		return "a folder that git would take for a repository";
	if (same(name, "hooks"))
		return "the hooks of a bare repository";
	if (same(name, "HEAD") && change->host.st_mode)
		return NULL;
	if (same(name, "HEAD") &&
	    review_touch(review, 0, git_dir_path(review, folder, "hooks"))->host.st_mode)
		return "a folder that git would take for a repository";
	const char *config =
		same(name, "HEAD") ? git_dir_path(review, folder, "config") : change->path;
	mode_t mode = review_view_mode(review, 0, config);
	if (!mode || S_ISDIR(mode))
		return NULL;
	return config_risk(review, 0, config, !same(name, "HEAD"));
}

/* Packages often ship their authors' editor settings, and no one opens a project there. */
static bool is_in_dependency(const char *path)
{
	return fnmatch("*node_modules/*", path, 0) == 0 ||
	       fnmatch("*/site-packages/*", path, 0) == 0;
}

/* A link on the way to a guarded place could lead anywhere. */
static const char *find_guarded(struct review *review, const struct change *change)
{
	AUTO_POOL struct pool pool = { 0 };
	const char *key, *own = pool_printf(&pool, LAYER_RISKY "%s/%s",
					    review->layer->roots[change->root], change->path);
	json_t *kind;
	if (S_ISLNK(change->own.st_mode))
		json_object_foreach (review->layer->metadata, key, kind)
			if ((after_prefix(key, own) ?: "")[0] == '/')
				return json_string_value(kind);
	return records_get(review->layer->metadata, own);
}

static void assess_in_tree(struct review *review, struct change *change)
{
	const char *name = path_name(change->path);
	change->risk = change->parent ? change->parent->risk : NULL;
	if (!change->risk)
		change->risk = find_guarded(review, change);
	if (!change->risk)
		change->risk = rules_host_run(change->path, S_ISLNK(change->own.st_mode)).what;
	if (!change->risk && change->own.st_mode && strcasecmp(name, ".git") == 0 &&
	    !leads_to_inner_git_dir(review, change))
		change->risk = "a pointer to a git folder that hutch can't check";
	if (!change->risk && change->own.st_mode)
		change->risk = bare_repository_risk(review, change);

	AUTO_POOL struct pool pool = { 0 };
	const char *rooted = pool_printf(&pool, "/%s", change->path);
	for (size_t i = 0; !change->mark && !S_ISDIR(change->own.st_mode) &&
			   !is_in_dependency(change->path) && i < COUNT_OF(MARKS);
	     i++)
		change->mark = fnmatch(MARKS[i].pattern, rooted, 0) == 0 ? MARKS[i].mark : NULL;
	if (change->own.st_mode & (S_ISDIR(change->own.st_mode) ? 0 : S_ISUID | S_ISGID))
		change->mark = "its setuid or setgid bit is not applied";
}

void risks_assess(struct review *review, struct change *change)
{
	bool is_within = change->root > 0 || (change->parent && change->parent->git_dir);
	if (is_within)
		change->git_dir = change->parent ? change->parent->git_dir : &review->git_root;
	bool is_top = is_git_dir(review, change),
	     is_file = change->own.st_mode && !S_ISDIR(change->own.st_mode);
	if (!is_within && !is_top) {
		assess_in_tree(review, change);
		return;
	}
	change->git_dir = is_top ? change : change->git_dir;
	assess_in_git_dir(review, change);
	change->is_dropped &= !is_top;
	if (is_top && is_file)
		change->risk = "it takes the place of a git folder";

	/* Config may name a file in a git folder too. */
	if (is_file && !change->is_dropped && !change->risk)
		change->risk = find_guarded(review, change);
}
