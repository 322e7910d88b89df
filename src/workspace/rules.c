#include "workspace/rules.h"

#include <strings.h>

#include "base/util.h"

/* Raise it when a change to the code, here or in secrets.c, gives a file another verdict. */
#define CODE_VERSION 2
#define PATTERNS_MAX 32

/*
 * A pattern is in lower case, and matches whole parts of a path at any depth. Each part may have
 * one "*". What a folder is, all in it is too, unless a longer pattern says otherwise.
 */
struct rule {
	unsigned traits;
	const char *what;
	const char *patterns[PATTERNS_MAX];
};

/* clang-format off */
static const struct rule HOST_RUN[] = {
	{ RULE_OPEN, NULL,
	  { ".claude/worktrees", ".claude/plans", ".claude/todos", ".cursor/worktrees",
	    ".gemini/worktrees", ".opencode/node_modules" } },
	{ RULE_HOST_RUN | RULE_ANSWERS, "agent settings", { ".claude/settings.local.json" } },
	{ RULE_HOST_RUN | RULE_GENERATED | RULE_HOOK, "git hooks", { ".husky/_", ".vite-hooks/_" } },
	{ RULE_HOST_RUN | RULE_GUARDS, "hutch's settings", { "hutch.yaml" } },
	{ RULE_HOST_RUN | RULE_GUARDS, "agent settings",
	  { ".claude/settings.json", ".codex/config.toml", ".gemini/settings.json", "opencode.json",
	    "opencode.jsonc" } },
	{ RULE_HOST_RUN | RULE_HAS_OPEN, "agent settings", { ".claude", ".cursor", ".gemini", ".opencode" } },
	{ RULE_HOST_RUN, "agent settings",
	  { ".mcp.json", ".codex", ".windsurf", ".aider.conf.yml", ".aider.conf.yaml", ".github/hooks",
	    ".github/mcp.json", ".github/copilot", ".kiro/hooks", ".kiro/settings", ".kiro/agents",
	    ".roo/mcp.json", ".kilocode/mcp.json", ".clinerules/hooks", ".continue", ".amazonq",
	    ".qwen", ".factory", ".amp", ".crush.json", "crush.json", ".junie/mcp" } },
	{ RULE_HOST_RUN, "editor settings",
	  { ".vscode", "*.code-workspace", ".idea", ".run", ".fleet", ".zed", ".helix", ".theia",
	    ".devcontainer", ".devcontainer.json", ".nvim.lua", ".nvimrc", ".lazy.lua",
	    ".neoconf.json", ".exrc", ".vimrc", ".lvimrc", ".vim/coc-settings.json", ".dir-locals.el",
	    ".dir-locals-2.el", "*.sublime-project", ".gdbinit", ".lldbinit" } },
	{ RULE_HOST_RUN, "shell settings",
	  { ".envrc", ".envrc.local", ".envrc.private", ".direnv", ".autoenv*", "mise.toml",
	    "mise.*.toml", ".mise.toml", ".mise.*.toml", ".mise", "mise/config*.toml", "mise/conf.d",
	    ".config/mise", ".config/mise*.toml", ".rtx*.toml", ".bashrc", ".bash_profile",
	    ".bash_login", ".profile", ".zshrc", ".zshenv", ".zprofile", ".zlogin" } },
	{ RULE_HOST_RUN | RULE_HAS_OPEN | RULE_HOOK, "git hooks", { ".husky", ".vite-hooks" } },
	{ RULE_HOST_RUN | RULE_HOOK, "git hooks",
	  { ".huskyrc*", ".pre-commit-config.yaml", ".pre-commit-config.yml", "prek.toml",
	    "lefthook*.yml", "lefthook*.yaml", "lefthook*.toml", "lefthook*.json", "lefthook*.jsonc",
	    ".lefthook*", ".config/lefthook*", ".overcommit.yml" } },
};

/* These match the end of a path. */
static const struct rule SECRETS[] = {
	{ RULE_OPEN, NULL,
	  { "*.example", "*.sample", "*.template", "*.dist", "*.tpl", "*.tmpl", "*.schema", "*.d.ts",
	    "example.env", "sample.env", "template.env", ".env.example.*", ".env.sample.*" } },
	{ RULE_SECRET | RULE_DOTENV, ".env file",
	  { ".env*", "*.env", "*.env.local", ".dev.vars", ".dev.vars.*", ".flaskenv" } },
	{ RULE_SECRET, "credentials",
	  { ".netrc", ".git-credentials", ".pgpass", ".vault-token", ".aws/credentials", "*.p12",
	    "*.pfx", "config/master.key", "config/credentials/*.key", ".streamlit/secrets.toml" } },
	{ RULE_TOKENS, "its tokens are blanked",
	  { ".npmrc", ".yarnrc", ".yarnrc.yml", "bunfig.toml", ".pypirc", "pip.conf", "uv.toml",
	    ".cargo/credentials*", ".cargo/config*", ".bundle/config", ".gem/credentials", "auth.json",
	    ".m2/settings.xml", ".mvn/settings.xml", "gradle.properties", "nuget.config", ".dockercfg",
	    ".docker/config.json", ".terraformrc", ".sentryclirc" } },
	{ RULE_TOKENS, "its tokens are blanked",
	  { ".mcp.json", "mcp.json", "mcp_config.json", "opencode.json", "opencode.jsonc",
	    ".claude/settings*.json", ".gemini/settings.json", ".codex/config.toml",
	    ".aider.conf.yml", "mise.local.toml", ".mise.local.toml" } },
};

/* No program obeys a file with one of these endings. */
static const struct rule COPIES[] = {
	{ 0, NULL,
	  { "*~", "*#", "*.swp", "*.swo", "*.swn", "*.swx", "*.bak", "*.backup", "*.orig", "*.old",
	    "*.save", "*.tmp", "*___jb_tmp___", "*___jb_old___", "* copy", "*.kate-swp",
	    "*.hutch-disarmed" } },
};

static const struct rule PACKAGES[] = {
	{ 0, NULL, { "node_modules", "site-packages", "dist-packages", "bower_components" } },
};

static const struct rule OUTPUTS[] = {
	{ 0, NULL,
	  { "*.o", "*.d", "*.a", "*.so", "*.rlib", "*.rmeta", "*.class", "*.pyc", "*.js", "*.mjs",
	    "*.cjs", "*.map", "*.ts", "*.css", "*.html", "*.png", "*.jpg", "*.svg", "*.c", "*.h",
	    "*.py", "*.rs", "*.go" } },
};
/* clang-format on */

/* NOLINTBEGIN(*macro-parentheses): the arguments are names to declare */
#define FOR_EACH_PATTERN(table, rule, pattern)                                                     \
	for (const struct rule *rule = (table); rule < (table) + COUNT_OF(table); rule++)          \
		for (const char *const *pattern = rule->patterns; *pattern; pattern++)
/* NOLINTEND(*macro-parentheses) */

static char lower(char letter)
{
	return (char)(letter >= 'A' && letter <= 'Z' ? letter | ' ' : letter);
}

static bool part_matches(const char *pattern, size_t pattern_size, const char *part, size_t size)
{
	const char *star = memchr(pattern, '*', pattern_size);
	if (!star)
		return size == pattern_size && strncasecmp(pattern, part, size) == 0;
	size_t head = (size_t)(star - pattern), tail = pattern_size - head - 1;
	return size >= head + tail && strncasecmp(pattern, part, head) == 0 &&
	       strncasecmp(star + 1, part + size - tail, tail) == 0;
}

/*
 * Returns where the pattern's match at the start of `path` ends, or NULL. With `may_stop_short`, a
 * path that ends before the pattern does matches too.
 */
static const char *match(const char *pattern, const char *path, bool may_stop_short)
{
	if (pattern[0] != '*' && pattern[0] != lower(path[0]))
		return NULL;
	for (;; pattern++, path++) {
		size_t pattern_size = strcspn(pattern, "/"), size = strcspn(path, "/");
		if (!part_matches(pattern, pattern_size, path, size))
			return NULL;
		pattern += pattern_size;
		path += size;
		if (!pattern[0] || !path[0])
			return !pattern[0] || may_stop_short ? path : NULL;
	}
}

static const char *next_part(const char *path)
{
	const char *slash = strchr(path, '/');
	return slash ? slash + 1 : NULL;
}

static const char *last_part(const char *path)
{
	const char *slash = strrchr(path, '/');
	return slash ? slash + 1 : path;
}

/* How many bytes at the end of a name mark it as a copy. */
static size_t copy_mark_size(const char *name, size_t size)
{
	FOR_EACH_PATTERN (COPIES, rule, pattern) {
		const char *mark = *pattern + 1;
		size_t mark_size = strlen(mark);
		if (mark_size < size && mark[0] == lower(name[size - mark_size]) &&
		    strncasecmp(mark, name + size - mark_size, mark_size) == 0)
			return mark_size;
	}
	return 0;
}

bool rules_holds_packages(const char *name)
{
	FOR_EACH_PATTERN (PACKAGES, rule, pattern)
		if (match(*pattern, name, false))
			return true;
	return false;
}

bool rules_holds_output(const char *name)
{
	return listed((const char *const[]){ "node_modules", "dist", "build", "out", "target",
					     ".next", ".nuxt", ".output", ".svelte-kit", NULL },
		      name);
}

bool rules_is_output(const char *name)
{
	FOR_EACH_PATTERN (OUTPUTS, rule, pattern)
		if (match(*pattern, name, false))
			return true;
	return false;
}

/* Sets `*end` to where the match ends. */
static struct rule_match host_run_at(const char *part, bool is_link, const char **end)
{
	FOR_EACH_PATTERN (HOST_RUN, rule, pattern)
		if ((*end = match(*pattern, part, is_link && !(rule->traits & RULE_OPEN))))
			return (struct rule_match){ rule->traits, rule->what, part };
	return (struct rule_match){ 0 };
}

struct rule_match rules_host_run(const char *path, bool is_link)
{
	for (const char *part = path, *end; part && !rules_holds_packages(part);) {
		struct rule_match found = host_run_at(part, is_link, &end);
		if (found.traits & RULE_HOST_RUN) {
			const char *name = last_part(path);
			bool is_copy = end[0] && copy_mark_size(name, strlen(name)) > 0;
			return is_copy ? (struct rule_match){ 0 } : found;
		}
		part = next_part(found.traits ? end : part);
	}
	return (struct rule_match){ 0 };
}

static struct rule_match secret_ending(const char *path)
{
	for (const char *part = path, *end; part; part = next_part(part))
		FOR_EACH_PATTERN (SECRETS, rule, pattern)
			if ((!next_part(part) || (*pattern)[0] != '*') &&
			    (end = match(*pattern, part, false)) && !end[0])
				return (struct rule_match){ rule->traits, rule->what };
	return (struct rule_match){ 0 };
}

struct rule_match rules_secret(const char *path)
{
	char room[4 * 256];
	const char *tail = path + excess(strlen(path), sizeof(room) - 1);
	char *name = room + (last_part(tail) - tail), *end = stpcpy(room, tail);

	/* Emacs puts "#" on both sides of the name, and vim a dot before one that has none. */
	bool is_copy = false;
	for (size_t size; (size = copy_mark_size(name, (size_t)(end - name))) > 0; is_copy = true)
		*(end -= size) = '\0';
	struct rule_match found = secret_ending(room);
	if (is_copy && !found.traits && (name[0] == '#' || name[0] == '.')) {
		memmove(name, name + 1, (size_t)(end - name));
		found = secret_ending(room);
	}
	if (is_copy && (found.traits & RULE_TOKENS))
		return (struct rule_match){ RULE_SECRET, "a copy of a file for tokens" };
	return found.traits & RULE_OPEN ? (struct rule_match){ 0 } : found;
}

bool rules_is_sample(const char *name)
{
	return secret_ending(name).traits & RULE_OPEN;
}

bool rules_is_copy_of(const char *name, const char *original)
{
	return strstr(name, original) && copy_mark_size(name, strlen(name)) > 0;
}

static uint64_t mix(uint64_t stamp, const struct rule *rules, size_t count)
{
	for (const struct rule *rule = rules; rule < rules + count; rule++)
		for (const char *const *pattern = rule->patterns; *pattern; pattern++)
			for (const char *at = *pattern; *at; at++)
				stamp = stamp * 1000003 + (unsigned char)*at + rule->traits;
	return stamp;
}

uint64_t rules_stamp(void)
{
	uint64_t stamp = mix(CODE_VERSION, HOST_RUN, COUNT_OF(HOST_RUN));
	stamp = mix(stamp, SECRETS, COUNT_OF(SECRETS));
	stamp = mix(stamp, COPIES, COUNT_OF(COPIES));
	stamp = mix(stamp, PACKAGES, COUNT_OF(PACKAGES));
	return mix(stamp, OUTPUTS, COUNT_OF(OUTPUTS));
}
