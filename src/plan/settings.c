/* Files that programs on the host read and act on, unasked, when someone opens a project. */
#include "plan/parts.h"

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

void plan_settings(struct plan *plan)
{
	struct pool *pool = &plan->pool;
	for (size_t tree = 0; tree < plan->tree_count; tree++)
		for (size_t i = 0; i < COUNT_OF(PROJECT_SETTINGS); i++)
			for (const char *const *name = PROJECT_SETTINGS[i].names;
			     *name && plan->trees[tree].is_granted; name++)
				plan_protect(plan, path_join(pool, plan->trees[tree].top, *name),
					     PROJECT_SETTINGS[i].origin);
	if (plan->writable.count == 0)
		return;

	for (size_t i = 0; i < COUNT_OF(HOME_SETTINGS); i++)
		plan_protect(plan, path_join(pool, plan->real_home, HOME_SETTINGS[i]),
			     "shell settings");
	plan_protect(plan,
		     path_join(pool, plan_xdg_folder(plan, "XDG_CONFIG_HOME", ".config"), "hutch"),
		     "hutch's settings");
}
