/* The parts of a plan, which stages.c puts in order. Private to src/plan. */
#pragma once

#include "plan/core/builder.h"

/* grants.c */
int plan_workspace(struct plan *plan, struct error *err);
int plan_grants(struct plan *plan, struct error *err);
int plan_hide_own_state(struct plan *plan, struct error *err);
int plan_check_layers(struct plan *plan, struct error *err);

/* What keeps a folder from being one project, as in "your home folder"; or NULL. */
const char *plan_too_broad(const struct plan *plan, const char *path);

/* protects.c */
int plan_protects(struct plan *plan, struct error *err);

/* Whether --protect or --read keeps the command from changing a host path. */
bool plan_was_asked_to_keep(struct plan *plan, const char *path);

/* etc.c */
void plan_host_names(struct plan *plan);
void plan_account(struct plan *plan);

/* kept.c */
int plan_kept(struct plan *plan, struct error *err);
void plan_home(struct plan *plan);

/* files.c */
void plan_files(struct plan *plan);
int plan_check_files(struct plan *plan, struct error *err);

/* gpu.c */
int plan_gpu(struct plan *plan, struct error *err);
bool plan_is_gpu_device(const char *path);

/* ssh.c */
int plan_ssh(struct plan *plan, struct error *err);

/* toolchains.c */
void plan_toolchains(struct plan *plan);

/* toolchains_packages.c: package managers' settings and caches. */
void plan_package_files(struct plan *plan);
void plan_package_variables(struct plan *plan);

/* Adds to the copy of a settings file, by its name in the home folder, if there is one. */
void plan_extend_settings(struct plan *plan, const char *name, const char *lines);

/* registries.c */
int plan_find_logins(struct plan *plan, struct error *err);
void plan_registries(struct plan *plan);

/* settings.c */
void plan_settings(struct plan *plan);
void plan_protect_trust(struct plan *plan);

/* git.c */
void plan_find_repository(struct plan *plan);

/* Reads the system's and the user's git config, and adds the sandbox's version. */
void plan_personal_git(struct plan *plan);
void plan_guard_repositories(struct plan *plan, struct workspace *workspace);

/* git_credentials.c */
void plan_git_credentials(struct plan *plan);

/* survey.c. Adds the shared folders' guards. While processes live, `is_busy`, only git's. */
int plan_survey(struct plan *plan, bool is_busy, struct error *err);

/* arrange.c */
int plan_settle(struct plan *plan, struct error *err);
int plan_lay_guards(struct plan *plan, struct error *err);

/* environment.c */
int plan_given_variables(struct plan *plan, struct error *err);
void plan_environment(struct plan *plan);

/* Leads a command to the workspace if it would start in a part that it doesn't see. */
void plan_choose_directory(struct plan *plan, const struct layout *layout, const char *typed);

/* guide.c and git_view.c: texts that follow from an arranged layout. */
void plan_guide(struct plan *plan);
void plan_write_guide(const struct plan *plan, const struct layout *layout,
		      const struct guarded *guarded, struct text *text);
void plan_git_ignores(struct plan *plan);
void plan_write_ignores(const struct plan *plan, const struct layout *layout,
			const struct tree *tree, struct text *text);
