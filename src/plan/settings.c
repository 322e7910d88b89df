/* Files in the home folder that programs on the host act on. A project's are the survey's business.
 */
#include "plan/core/builder.h"

/* clang-format off */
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
