/* Files that programs on the host read and act on, unasked, when someone opens a project. */
#include <ctype.h>
#include <strings.h>

#include "base/dir.h"
#include "plan/parts.h"

#define SMALL_FOLDER_BYTES 4096
#define SMALL_FOLDER_NAMES 64

/* clang-format off */
static const struct {
	const char *origin;
	const char *names[16];
} PROJECT_SETTINGS[] = {
	{ "hutch's settings", { "hutch.yaml" } },
	{ "editor settings", { ".vscode", ".idea", ".zed", ".helix", ".devcontainer",
			       ".devcontainer.json", ".nvim.lua", ".nvimrc", ".exrc", ".vimrc",
			       ".lvimrc", ".dir-locals.el", ".gdbinit" } },
	{ "agent settings", { ".claude", ".mcp.json", ".codex", ".cursor", ".gemini", ".windsurf",
			      ".opencode", "opencode.json", ".aider.conf.yml" } },
	{ "shell settings", { ".envrc", ".direnv", "mise.toml", ".mise.toml", ".bashrc",
			      ".bash_profile", ".profile", ".zshrc", ".zshenv", ".zprofile" } },
	{ "git hooks", { ".husky", ".pre-commit-config.yaml", "lefthook.yml", ".lefthook.yml",
			 "lefthook-local.yml" } },
};

/* These matter when the home folder is granted, or when they are links into a project. */
static const char *const HOME_SETTINGS[] = {
	".bashrc", ".bash_profile", ".bash_login", ".bash_logout", ".bash_aliases", ".profile",
	".zshrc", ".zshenv", ".zprofile", ".zlogin", ".ssh", ".claude.json", ".config/fish",
	".config/autostart", ".config/systemd",
};
/* clang-format on */

/* Listing a small folder is quicker than asking for each name. Returns false if it can't be had. */
static bool list_names(struct pool *pool, const char *folder, struct strings *names)
{
	struct stat st;
	AUTO_DIR struct dir dir;
	if (dir_open(&dir, AT_FDCWD, folder) < 0 || fstat(dir.fd, &st) < 0 ||
	    st.st_size > SMALL_FOLDER_BYTES)
		return false;
	for (const char *name; (name = dir_next(&dir)) && names->count < SMALL_FOLDER_NAMES;)
		strings_add(pool, names, pool_string(pool, name));
	return dir.error == 0 && names->count < SMALL_FOLDER_NAMES;
}

/* The file system may ignore case, and then fold other letters to ASCII ones too. */
static bool may_have(const struct strings *names, const char *wanted)
{
	for (size_t i = 0; i < names->count; i++) {
		const char *name = names->items[i];
		size_t at = 0;
		while (wanted[at] && tolower((unsigned char)name[at]) == wanted[at])
			at++;
		if (name[at] == wanted[at] || !isascii(name[at]))
			return true;
	}
	return false;
}

void plan_find_settings(struct pool *pool, const char *folder, struct strings *paths,
			struct strings *kinds)
{
	struct strings names = { 0 };
	bool is_listed = list_names(pool, folder, &names);
	for (size_t i = 0; i < COUNT_OF(PROJECT_SETTINGS); i++) {
		for (const char *const *name = PROJECT_SETTINGS[i].names; *name; name++) {
			if ((is_listed && !may_have(&names, *name)) ||
			    !gitrepo_has(pool, folder, *name))
				continue;
			strings_add(pool, paths, path_join(pool, folder, *name));
			strings_add(pool, kinds, PROJECT_SETTINGS[i].origin);
		}
	}
}

const char *plan_settings_kind(const char *typed)
{
	for (size_t i = 0; i < COUNT_OF(PROJECT_SETTINGS); i++)
		for (const char *const *name = PROJECT_SETTINGS[i].names; *name; name++)
			if (strcasecmp(*name, typed) == 0)
				return PROJECT_SETTINGS[i].origin;
	return NULL;
}

void plan_settings(struct plan *plan)
{
	struct pool *pool = &plan->pool;
	struct strings paths = { 0 }, kinds = { 0 };
	for (size_t i = 0; i < plan->tree_count; i++)
		if (plan->trees[i].is_granted)
			plan_find_settings(pool, plan->trees[i].top, &paths, &kinds);
	for (size_t i = 0; i < paths.count && i < kinds.count; i++)
		plan_protect(plan, paths.items[i], kinds.items[i]);
	if (plan->writable.count == 0)
		return;

	for (size_t i = 0; i < COUNT_OF(HOME_SETTINGS); i++) {
		struct resolved setting;
		resolve_from(pool, plan->real_home, HOME_SETTINGS[i], &setting);
		if (path_holder(setting.path, &plan->writable) ||
		    resolved_link_in(&setting, &plan->writable))
			plan_protect(plan, path_join(pool, plan->real_home, HOME_SETTINGS[i]),
				     "shell settings");
	}
	plan_protect(plan,
		     path_join(pool, plan_xdg_folder(plan, "XDG_CONFIG_HOME", ".config"), "hutch"),
		     "hutch's settings");
}
