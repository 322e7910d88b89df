#include "workspace/git/keys.h"

#include <ctype.h>

/* `names` is a list with a space on both sides of each name; NULL stands for every name. */
struct key_rule {
	const char *section;
	const char *names;
};

#define FORMAT_KEYS                                                                                \
	" repositoryformatversion filemode bare logallrefupdates ignorecase symlinks "             \
	"precomposeunicode "
#define STYLE_KEYS " autocrlf eol safecrlf whitespace quotepath commentchar abbrev "
#define SPARSE_KEYS " sparsecheckout sparsecheckoutcone "

static const struct key_rule PERSONAL[] = {
	{ "user", " name email " },
	{ "author", " name email " },
	{ "committer", " name email " },
	{ "core", STYLE_KEYS },
	{ "init", " defaultbranch " },
	{ "pull", " rebase ff " },
	{ "push", " default autosetupremote " },
	{ "merge", " ff conflictstyle " },
	{ "rebase", " autostash autosquash updaterefs " },
	{ 0 },
};

/* Without its filter, a file that belongs encrypted or in LFS would be committed as it is. */
static const struct key_rule FILTERS[] = {
	{ "filter", " clean smudge process required " },
	{ 0 },
};

static const struct key_rule REPOSITORY[] = {
	{ "core", FORMAT_KEYS SPARSE_KEYS " worktree hookspath sharedrepository splitindex "
					  "untrackedcache trustctime checkstat compression " },
	{ "extensions", NULL },
	{ "remote", " url pushurl fetch push mirror tagopt prune promisor partialclonefilter "
		    "pushdefault " },
	{ "branch", " remote pushremote merge rebase description autosetupmerge autosetuprebase " },
	{ "submodule", " url active branch ignore update recurse " },
	{ "lfs", " repositoryformatversion " },
	{ "diff", " algorithm renames textconv binary xfuncname ignoresubmodules " },
	{ "merge", " name driver " },
	{ "commit", " cleanup " },
	{ "gc", NULL },
	{ "index", NULL },
	{ "feature", NULL },
	{ "rerere", NULL },
	{ "status", NULL },
	{ 0 },
};

static const struct key_rule FORMAT[] = {
	{ "core", FORMAT_KEYS },
	{ "extensions", " objectformat refstorage " },
	{ 0 },
};

static const struct key_rule SAFE[] = {
	{ "core", SPARSE_KEYS },
	{ "extensions", " worktreeconfig relativeworktrees " },
	{ "remote", " url pushurl fetch tagopt prune " },
	{ "branch", " remote pushremote merge rebase description " },
	{ "submodule", " url active " },
	{ "lfs", " repositoryformatversion " },
	{ "index", " sparse " },
	{ "gc", " auto " },
	{ "rerere", " enabled " },
	{ 0 },
};

static bool matches(const struct key_rule *rules, const struct gitconfig_entry *entry)
{
	if (!entry->name)
		return false;
	size_t size = strlen(entry->name);
	for (; rules->section; rules++) {
		if (!same(rules->section, entry->section))
			continue;
		if (!rules->names)
			return true;
		for (const char *at = rules->names; (at = strstr(at + 1, entry->name));)
			if (at[-1] == ' ' && at[size] == ' ')
				return true;
	}
	return false;
}

const char *giturl_without_credentials(struct pool *pool, const char *url)
{
	const char *authority = strstr(url, "://");
	if (!authority)
		return url;
	authority += 3;

	/* People paste passwords with slashes in them, so a colon makes us look past the slash. */
	size_t reach = strcspn(authority, "/");
	if (memchr(authority, ':', reach))
		reach = strlen(authority);
	const char *at = memrchr(authority, '@', reach);

	/* Over ssh the user name is no secret; over HTTP it is often the token itself. */
	bool ssh_user = at && after_prefix(url, "ssh://") &&
			!memchr(authority, ':', (size_t)(at - authority));
	const char *rest = at && !ssh_user ? at + 1 : authority;
	return pool_printf(pool, "%.*s%.*s", (int)(authority - url), url, (int)strcspn(rest, "?#"),
			   rest);
}

bool giturl_is_remote(const char *url)
{
	static const char *const SCHEMES[] = { "https://", "http://", "ssh://", "git://" };

	const char *host = NULL;
	for (size_t i = 0; !host && i < COUNT_OF(SCHEMES); i++)
		host = after_prefix(url, SCHEMES[i]);
	if (!host) {
		/* The form host:path. "x::" and "x://" would start a helper program named x. */
		const char *colon = url + strcspn(url, ":/");
		if (colon[0] != ':' || colon[1] == ':' || colon[1] == '-' ||
		    after_prefix(colon, "://"))
			return false;
		host = url;
	}

	for (const char *at = host; *at; at++)
		if (!isalnum((unsigned char)*at) && !strchr("-._~:/@+%", *at))
			return false;
	return isalnum((unsigned char)host[0]) && !strstr(host, "@-");
}

bool gitkeys_is_address(const struct gitconfig_entry *entry)
{
	return entry->name && (same(entry->name, "url") || same(entry->name, "pushurl"));
}

static void show(struct pool *pool, struct gitconfig_entry entry, struct gitconfig *shown)
{
	/* A branch's remote, and a remote's name, may be URLs too. */
	if (entry.subsection)
		entry.subsection = giturl_without_credentials(pool, entry.subsection);
	if (entry.value)
		entry.value = giturl_without_credentials(pool, entry.value);
	gitconfig_add(pool, shown, &entry);
}

void gitkeys_show_repository(struct pool *pool, const struct gitconfig *config,
			     struct gitconfig *shown)
{
	for (size_t i = 0; i < config->count; i++) {
		const struct gitconfig_entry *entry = &config->entries[i];
		if (matches(PERSONAL, entry) || matches(FILTERS, entry) ||
		    matches(REPOSITORY, entry))
			show(pool, *entry, shown);
	}
}

void gitkeys_show_personal(struct pool *pool, const struct gitconfig *config,
			   struct gitconfig *shown)
{
	for (size_t i = 0; i < config->count; i++) {
		const struct gitconfig_entry *entry = &config->entries[i];
		if (matches(PERSONAL, entry) || matches(FILTERS, entry))
			show(pool, *entry, shown);
	}
}

static bool has_remote(const struct gitconfig *config, const char *name)
{
	struct gitconfig_entry url = { .section = "remote", .subsection = name, .name = "url" };
	return name && gitconfig_has_key(config, &url);
}

/* Any other refspec would let a later fetch overwrite the user's own branches. */
static bool fetches_into_remotes(const char *refspec)
{
	const char *colon = strrchr(refspec, ':');
	return refspec[0] != '-' && colon && after_prefix(colon + 1, "refs/remotes/");
}

bool gitkeys_is_format(const struct gitconfig_entry *entry)
{
	return matches(FORMAT, entry);
}

bool gitkeys_is_safe(const struct gitconfig_entry *entry, const struct gitconfig *config)
{
	if (!matches(PERSONAL, entry) && !matches(FORMAT, entry) && !matches(SAFE, entry))
		return false;

	const char *value = entry->value ? entry->value : "";
	for (const char *at = value; *at; at++)
		if (iscntrl((unsigned char)*at) &&
		    !(*at == '\n' && same(entry->name, "description")))
			return false;
	if (entry->subsection && entry->subsection[0] == '-')
		return false;
	if (gitkeys_is_address(entry))
		return entry->subsection && giturl_is_remote(value);
	if (same(entry->section, "remote"))
		return has_remote(config, entry->subsection) &&
		       (!same(entry->name, "fetch") || fetches_into_remotes(value));
	if (same(entry->name, "remote") || same(entry->name, "pushremote"))
		return same(value, ".") || has_remote(config, value);
	return !same(entry->name, "merge") || value[0] != '-';
}
