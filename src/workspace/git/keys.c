#include "workspace/git/keys.h"

#include <ctype.h>
#include <strings.h>

#include "workspace/blank.h"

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

static const struct key_rule HARMLESS[] = {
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

/*
 * The sections of git's manual, and LFS's, but for those that are about logging in (credential,
 * http, imap, sendemail), signing (gpg, user), or this machine's other files and daemons.
 */
static const char SHOWN_SECTIONS[] =
	" add advice alias am apply attr author blame branch bundle checkout clean clone color column "
	"commit commitgraph committer completion core diff difftool extensions fastimport feature fetch "
	"filter format fsck gc grep help hook i18n index init interactive lfs log lsrefs mailinfo mailmap "
	"merge mergetool notes pack pager pretty protocol pull push rebase receive remote remotes repack "
	"reftable rerere revert safe sequence showbranch sparse splitindex stash status submodule tag tar "
	"transfer unpack uploadpack url versionsort worktree ";

static const struct key_rule SHOWN[] = {
	{ "user", " name email " },
	{ "gpg", " allowedsignersfile revocationfile mintrustlevel " },
	{ 0 },
};

/* The sandbox has a network, an ssh and a list of ignores of its own. */
static const struct key_rule WITHHELD[] = {
	{ "credential", NULL },
	{ "http", NULL },
	{ "core", " askpass sshcommand gitproxy fsmonitor excludesfile " },
	{ "remote", " proxy proxyauthmethod serveroption " },
	{ "init", " templatedir " },
	{ 0 },
};

/* Their values are names and addresses, which may look like anything. */
static const struct key_rule NAMES[] = {
	{ "remote", " url pushurl fetch push " },
	{ "submodule", " url branch " },
	{ "branch", " remote pushremote merge " },
	{ "url", " insteadof pushinsteadof " },
	{ 0 },
};

#define WITHHELD_FILTER                                                                            \
	"echo 'hutch: this filter stays outside, since its command seems to hold a secret' >&2; false"

static const struct key_rule FORMAT[] = {
	{ "core", FORMAT_KEYS },
	{ "extensions", " objectformat refstorage " },
	{ 0 },
};

static const struct key_rule SAFE[] = {
	{ "core", SPARSE_KEYS },
	{ "extensions", " worktreeconfig relativeworktrees " },
	{ "remote", " url pushurl fetch tagopt prune promisor partialclonefilter " },
	{ "branch", " remote pushremote merge rebase description " },
	{ "submodule", " url active " },
	{ "lfs", " repositoryformatversion " },
	{ "index", " sparse " },
	{ "gc", " auto " },
	{ "rerere", " enabled " },
	{ 0 },
};

static bool has_word(const char *list, const char *word)
{
	size_t size = strlen(word);
	for (const char *at = list; size > 0 && (at = strstr(at + 1, word));)
		if (at[-1] == ' ' && at[size] == ' ')
			return true;
	return false;
}

static bool matches(const struct key_rule *rules, const struct gitconfig_entry *entry)
{
	for (; entry->name && rules->section; rules++)
		if (same(rules->section, entry->section) &&
		    (!rules->names || has_word(rules->names, entry->name)))
			return true;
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
	bool ssh_user = at && (after_prefix(url, "ssh://") || after_prefix(url, "git+ssh://")) &&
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

static bool is_switch(const char *value)
{
	static const char *const WORDS[] = { "true", "false", "yes", "no", "on", "off", "1", "0" };
	for (size_t i = 0; value && i < COUNT_OF(WORDS); i++)
		if (strcasecmp(value, WORDS[i]) == 0)
			return true;
	return !value;
}

static bool seems_secret(struct pool *pool, const struct gitconfig_entry *entry)
{
	/* A command can't do without a part of itself, as an address can. */
	if (strpbrk(entry->value, " \t\n") &&
	    !same(entry->value, giturl_without_credentials(pool, entry->value)))
		return true;
	if (matches(HARMLESS, entry) || matches(NAMES, entry))
		return false;

	AUTO_TEXT struct text rest = { 0 };
	bool is_command = same(entry->section, "alias") || strpbrk(entry->value, " \t\n");
	const char *value = giturl_without_credentials(pool, entry->value);
	return (is_command && blank_setting(&(struct blank_place){ "command" }, value, &rest)) ||
	       (!same(entry->section, "alias") &&
		blank_setting(&(struct blank_place){ entry->name }, value, &rest));
}

/* Of another program's section, nothing is known but that a switch is no secret. */
static bool may_show(struct pool *pool, const struct gitconfig_entry *entry)
{
	if (!entry->name || matches(WITHHELD, entry))
		return false;
	return is_switch(entry->value) ||
	       ((has_word(SHOWN_SECTIONS, entry->section) || matches(SHOWN, entry)) &&
		!seems_secret(pool, entry));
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

void gitkeys_show(struct pool *pool, const struct gitconfig *config, struct gitconfig *shown)
{
	struct gitconfig filters = { 0 };
	for (size_t i = 0; i < config->count; i++) {
		const struct gitconfig_entry *entry = &config->entries[i];
		if (may_show(pool, entry))
			show(pool, *entry, shown);
		else if (entry->name && same(entry->section, "filter") &&
			 has_word(" clean smudge process ", entry->name))
			gitconfig_add(pool, &filters, entry);
	}

	/* Without its filter, a file that belongs encrypted would be committed as it is. */
	for (size_t i = 0; i < filters.count; i++) {
		struct gitconfig_entry entry = filters.entries[i];
		entry.value = WITHHELD_FILTER;
		show(pool, entry, shown);
		show(pool, (struct gitconfig_entry){ "filter", entry.subsection, "required" },
		     shown);
	}
}

static bool has_remote(const struct gitconfig *config, const char *name)
{
	struct gitconfig_entry url = { .section = "remote", .subsection = name, .name = "url" };
	return name && gitconfig_has_key(config, &url);
}

/* Git fetches from a promisor unasked, and from a local path by running a program there. */
static bool is_elsewhere(const struct gitconfig *config, const char *remote)
{
	struct gitconfig_entry url = { .section = "remote", .subsection = remote, .name = "url" };
	for (size_t i = 0; i < config->count; i++)
		if (gitconfig_same_key(&config->entries[i], &url) &&
		    !giturl_is_remote(config->entries[i].value ?: ""))
			return false;
	return has_remote(config, remote);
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
	if (!matches(HARMLESS, entry) && !matches(FORMAT, entry) && !matches(SAFE, entry))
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
	if (same(entry->name, "promisor") || same(entry->name, "partialclonefilter"))
		return is_elsewhere(config, entry->subsection);
	if (same(entry->section, "remote"))
		return has_remote(config, entry->subsection) &&
		       (!same(entry->name, "fetch") || fetches_into_remotes(value));
	if (same(entry->name, "remote") || same(entry->name, "pushremote"))
		return same(value, ".") || has_remote(config, value);
	return !same(entry->name, "merge") || value[0] != '-';
}
