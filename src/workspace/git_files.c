#include "workspace/git_files.h"

#include <fnmatch.h>
#include <stdio.h>

#include "base/path.h"
#include "workspace/git/keys.h"

static const struct {
	enum git_file role;
	const char *pattern;
} FILES[] = {
	{ GIT_FILE_OBJECT, "objects/[0-9a-f][0-9a-f]/*" },
	{ GIT_FILE_OBJECT, "objects/pack/pack-*" },
	{ GIT_FILE_OBJECT, "lfs/objects/*" },
	{ GIT_FILE_REF, "refs/*" },
	{ GIT_FILE_REF, "packed-refs" },
	{ GIT_FILE_REF, "HEAD" },
	{ GIT_FILE_LOG, "logs/*" },
	{ GIT_FILE_LOG, "FETCH_HEAD" },
	{ GIT_FILE_LOG, "MERGE_MSG" },
	{ GIT_FILE_OBJECT, "sharedindex.*" },
	{ GIT_FILE_INDEX, "index" },
	{ GIT_FILE_OTHER, "hooks/*.sample" },

	{ GIT_FILE_HOOK, "hooks/*" },
	{ GIT_FILE_CONFIG, "config" },
	{ GIT_FILE_CONFIG, "config.worktree" },
	{ GIT_FILE_OTHER, "config*.lock" },
	{ GIT_FILE_BACKUP, "config*" },
	{ GIT_FILE_COMMONDIR, "commondir" },
	{ GIT_FILE_TODO, "rebase-merge/git-rebase-todo" },
};

static const char *const FOLDERS[] = { "hooks",     "modules",     "modules/*",
				       "worktrees", "worktrees/*", "rebase-merge" };

/* Each is matched against SECTION.NAME. The value of the first kind is a shell line or a path. */
static const char *const PROGRAM_KEYS[] = {
	"core.fsmonitor",
	"core.editor",
	"core.pager",
	"core.askpass",
	"core.gitproxy",
	"*.*command",
	"*.cmd",
	"*tool.path",
	"browser.path",
	"man.path",
	"filter.clean",
	"filter.smudge",
	"filter.process",
	"diff.external",
	"diff.textconv",
	"merge.driver",
	"credential.helper",
	"gpg.program",
	"sequence.editor",
	"pager.*",
	"alias.*",
	"interactive.difffilter",
	"remote.uploadpack",
	"remote.receivepack",
	"*.*hook",
	"sendemail.*cmd",
	"submodule.update",
	"lfs.path",
};
static const char *const STEERING_KEYS[] = {
	"core.hookspath",  "core.worktree",
	"include.*",       "includeif.*",
	"protocol.*",      "url.*",
	"remote.vcs",      "init.templatedir",
	"lfs.*agent",      "extensions.partialclone",
	"remote.promisor",
};

static const char *const INTERPRETERS[] = { "sh",   "bash",    "zsh",  "dash",   "env",
					    "exec", "python*", "node", "deno",   "bun",
					    "perl", "ruby",    "php",  "source", "." };

static bool matches_any(const char *const *patterns, size_t count, const char *text)
{
	for (size_t i = 0; i < count; i++)
		if (fnmatch(patterns[i], text, FNM_CASEFOLD) == 0)
			return true;
	return false;
}

enum git_file git_file_role(const char *path, bool is_link)
{
	if (is_link && matches_any(FOLDERS, COUNT_OF(FOLDERS), path))
		return GIT_FILE_LINK;
	for (size_t i = 0; i < COUNT_OF(FILES); i++) {
		if ((FILES[i].pattern[0] | ' ') != (path[0] | ' ') ||
		    fnmatch(FILES[i].pattern, path, FNM_CASEFOLD) != 0)
			continue;
		bool is_read = FILES[i].role > GIT_FILE_HOOK;
		return is_link && is_read ? GIT_FILE_LINK : FILES[i].role;
	}
	return GIT_FILE_OTHER;
}

static bool key_matches(const char *const *patterns, size_t count,
			const struct gitconfig_entry *entry)
{
	char key[256];
	snprintf(key, sizeof(key), "%.100s.%.100s", entry->section, entry->name ?: "");
	return entry->name && matches_any(patterns, count, key);
}

bool git_key_runs(const struct gitconfig_entry *entry)
{
	return key_matches(PROGRAM_KEYS, COUNT_OF(PROGRAM_KEYS), entry) ||
	       key_matches(STEERING_KEYS, COUNT_OF(STEERING_KEYS), entry);
}

/* Takes a word as a shell would, but with nothing expanded. */
static const char *take_word(struct pool *pool, const char **line)
{
	AUTO_TEXT struct text word = { 0 };
	const char *at = *line;
	for (char quote = 0; *at && (quote || !strchr(" \t\n;&|(){}", *at)); at++) {
		if (*at == quote || (!quote && (*at == '"' || *at == '\'')))
			quote = (char)(quote ? 0 : *at);
		else
			text_add(&word, at, 1);
	}
	*line = at;
	return pool_text(pool, &word);
}

void git_key_programs(struct pool *pool, const struct gitconfig_entry *entry, struct strings *paths)
{
	const char *line = entry->value;
	if (line && line[0] && gitconfig_is(entry, "core", "hookspath")) {
		/* As husky has it: each hook there calls the one of its name in the folder above.
		 */
		strings_add(pool, paths,
			    ends_with(line, "/_") && line[0] != '/'
				    ? pool_copy(pool, line, strlen(line) - strlen("/_"))
				    : line);
	}
	if (!line || !key_matches(PROGRAM_KEYS, COUNT_OF(PROGRAM_KEYS), entry) ||
	    (same(entry->section, "alias") && line[0] != '!'))
		return;

	/* The first word of each command, and the script if that word is an interpreter. */
	bool wants_program = true, wants_script = false;
	for (line += line[0] == '!'; *(line += strspn(line, " \t"));) {
		if (strchr("\n;&|(){}", *line)) {
			wants_program = true;
			wants_script = false;
			line++;
			continue;
		}
		const char *word = take_word(pool, &line);
		if (!wants_program || !word[0] || word[0] == '-' || strchr(word, '='))
			continue;
		wants_program = matches_any(INTERPRETERS, COUNT_OF(INTERPRETERS), path_name(word));
		bool is_path = strchr(word, '/') || (wants_script && strchr(word, '.'));
		if (is_path && !wants_program && !strpbrk(word, " $%"))
			strings_add(pool, paths, word);
		wants_script = wants_program;
	}
}

/* Moving a remote decides where the next push goes, and nothing would look different. */
static bool may_stay(const struct gitconfig_entry *entry, const struct gitconfig *before,
		     const struct gitconfig *addresses, bool is_strict)
{
	if (!is_strict)
		return !git_key_runs(entry) || gitkeys_is_safe(entry, addresses);
	return gitkeys_is_safe(entry, addresses) &&
	       !(gitkeys_is_address(entry) && gitconfig_has_key(before, entry));
}

/* A key goes whole, so one unsafe value leaves its remote with no address. */
static bool is_safe_throughout(const struct gitconfig *config, const struct gitconfig_entry *key)
{
	for (size_t i = 0; i < config->count; i++)
		if (gitconfig_same_key(&config->entries[i], key) &&
		    !gitkeys_is_safe(&config->entries[i], config))
			return false;
	return true;
}

const struct gitconfig_entry *git_config_sift(struct pool *pool, const struct gitconfig *before,
					      const struct gitconfig *now, bool is_strict,
					      bool is_safe_worktree, struct gitconfig *kept)
{
	struct gitconfig addresses = { 0 }, refused = { 0 };
	for (size_t i = 0; i < now->count; i++) {
		const struct gitconfig_entry *entry = &now->entries[i];
		if (gitkeys_is_address(entry) &&
		    (gitconfig_has_key(before, entry) || is_safe_throughout(now, entry)))
			gitconfig_add(pool, &addresses, entry);
	}
	for (size_t i = 0; i < now->count; i++) {
		const struct gitconfig_entry *entry = &now->entries[i];
		if (entry->name && !gitconfig_agree(before, now, entry) &&
		    !may_stay(entry, before, &addresses, is_strict) &&
		    !(is_safe_worktree && gitconfig_is(entry, "core", "worktree")))
			gitconfig_add(pool, &refused, entry);
	}

	/* Git takes the name of a remote that has gone for a local path. */
	for (size_t i = 0; is_strict && i < before->count; i++)
		if (gitkeys_is_address(&before->entries[i]) &&
		    !gitconfig_has_key(now, &before->entries[i]))
			gitconfig_add(pool, &refused, &before->entries[i]);

	for (size_t i = 0; i < now->count; i++)
		if (now->entries[i].name && !gitconfig_has_key(&refused, &now->entries[i]))
			gitconfig_add(pool, kept, &now->entries[i]);
	for (size_t i = 0; i < before->count; i++)
		if (before->entries[i].name && gitconfig_has_key(&refused, &before->entries[i]))
			gitconfig_add(pool, kept, &before->entries[i]);
	return refused.count > 0 ? refused.entries : NULL;
}
