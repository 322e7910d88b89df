/* The user's own files that programs on the host act on. A project's are the survey's business.
 */
#include <stdlib.h>

#include "plan/parts.h"
#include "policy/paths.h"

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
		resolve_from(pool, plan->host.real_home, HOME_SETTINGS[i], &setting);
		if (path_holder(setting.path, &plan->writable) ||
		    resolved_link_in(&setting, &plan->writable))
			plan_protect(plan, path_join(pool, plan->host.real_home, HOME_SETTINGS[i]),
				     FROM("shell settings"));
	}
	plan_protect(plan,
		     path_join(pool, plan_xdg_folder(plan, "XDG_CONFIG_HOME", ".config"), "hutch"),
		     FROM("hutch's settings"));
}

/* If the command could add an authority there, a later run would hand its secrets to a fake host.
 */
static void protect_named(struct plan *plan, const char *variable, const char *separators)
{
	char *rest = getenv(variable) ? (char *)pool_string(&plan->pool, getenv(variable)) : NULL;
	for (const char *typed, *path; (typed = strsep(&rest, separators));)
		if (typed[0] &&
		    paths_absolute(&plan->pool, typed, &path, &(struct error){ 0 }) == 0)
			plan_protect(plan, path, FROM(variable));
}

void plan_protect_trust(struct plan *plan)
{
	protect_named(plan, "SSL_CERT_FILE", "");
	protect_named(plan, "SSL_CERT_DIR", ":");
}
