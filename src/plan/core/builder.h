/* The stages of making a plan, and the tools that they share. Private to src/plan. */
#pragma once

#include "base/path.h"
#include "plan/core/plan.h"

#define PLAN_JAVA_OPTIONS "JAVA_TOOL_OPTIONS"
#define PLAN_PROTECT_ORIGIN "--protect"

int plan_workspace(struct plan *plan, struct error *err);
int plan_grants(struct plan *plan, struct error *err);
int plan_check_layers(struct plan *plan, struct error *err);
int plan_add_hide(struct plan *plan, const char *typed, struct error *err);
int plan_hides(struct plan *plan, struct error *err);
void plan_system(struct plan *plan);
void plan_stacks(struct plan *plan);
int plan_sudo(struct plan *plan, struct error *err);
int plan_kept(struct plan *plan, struct error *err);
void plan_home(struct plan *plan);
void plan_account(struct plan *plan);
void plan_toolchains(struct plan *plan);
void plan_find_repository(struct plan *plan);
void plan_guard_repositories(struct plan *plan, struct workspace *workspace);
void plan_settings(struct plan *plan);
int plan_protects(struct plan *plan, struct error *err);

/* Whether --protect or --read keeps the command from changing a host path. */
bool plan_was_asked_to_keep(struct plan *plan, const char *path);

void plan_files(struct plan *plan);
int plan_check_files(struct plan *plan, struct error *err);

/* Surveys the shared folders, and adds their guards. While processes live, `is_busy`, only git's.
 */
int plan_survey(struct plan *plan, bool is_busy, struct error *err);

void plan_host_names(struct plan *plan);
int plan_network(struct plan *plan, struct error *err);
int plan_trust(struct plan *plan, struct error *err);
void plan_protect_trust(struct plan *plan);
int plan_given_variables(struct plan *plan, struct error *err);
void plan_environment(struct plan *plan);
int plan_secrets(struct plan *plan, struct error *err);
int plan_hide_secrets(struct plan *plan, struct error *err);
void plan_check_directory(struct plan *plan);
int plan_settle(struct plan *plan, struct error *err);
int plan_lay_guards(struct plan *plan, struct error *err);

/* For a tier that has a guest. The last reads the arranged layout. */
int plan_find_engine(struct plan *plan, struct error *err);
bool plan_is_left_to_guest(const struct plan *plan, const char *path);
void plan_guests_folders(struct plan *plan);
int plan_guest(struct plan *plan, struct error *err);
void plan_system_of_engine_root(struct plan *plan);
int plan_engine_root(struct plan *plan, struct error *err);

/* These read the arranged layout. */
void plan_git_ignores(struct plan *plan);
void plan_guide(struct plan *plan);
void plan_write_ignores(const struct plan *plan, const struct tree *tree, struct text *text);

/* For a lasting sandbox. The first is for a layout that is settled, and has no covers yet. */
void plan_save_mounts(struct plan *plan);
void plan_free_late(struct plan *plan);

/* What the lowers have at a path inside; 0 for nothing. */
mode_t plan_stack_mode(struct plan *plan, const char *path);

/* Returns 1 to keep a step that lies in a stack, 0 to drop it. */
int plan_settle_in_stack(struct plan *plan, const struct step *step, struct error *err);

/* The lowers' passwd or group file with the line `ours`; or NULL if they have none. */
const char *plan_stack_accounts(struct plan *plan, const char *path, const char *ours, unsigned id);

/* A file name that stands for these strings. */
const char *plan_digest(struct pool *pool, const struct strings *parts);

/* Whether a host path is, or lies in, a folder that every sandbox sees. */
bool plan_is_system_path(const char *path);

/* What keeps a folder from being one project, as in "your home folder"; or NULL. */
const char *plan_too_broad(const struct plan *plan, const char *path);

bool plan_is_shared(const struct plan *plan, const char *path);

/* Adds the file that holds `text`, and returns the guard that puts it in place of a host file. */
struct guard plan_add_private_copy(struct plan *plan, const char *path, const char *origin,
				   const char *text);

void plan_add(struct plan *plan, struct step step);
void plan_add_file(struct plan *plan, const char *path, const char *text, const char *origin);
void plan_set_file(struct plan *plan, const char *path, const struct text *content);

/* Keeps a host path out of reach, whatever grants it. */
int plan_hide(struct plan *plan, const struct resolved *target, const char *origin,
	      struct error *err);

/* The command's variables. Looking one up gives NULL if it isn't set. */
void plan_set_variable(struct plan *plan, const char *name, const char *value);
const char *plan_variable(const struct plan *plan, const char *name);

/* Each is NAME=VALUE. */
void plan_set_given(struct plan *plan, const struct strings *given);

void plan_configure_broker(struct plan *plan, enum broker_setting setting, const char *value);

/* Adds the links on a route, so that the path works inside as it was spelled. */
void plan_add_links(struct plan *plan, const struct resolved *route, const char *origin);

/* Shares `source` with the rights and origin in `how`; at its own path unless `how` gives one. */
void plan_add_share(struct plan *plan, const struct resolved *source, struct step how);

void plan_add_guard(struct plan *plan, struct guard guard);

/* Pins each link on a route that the command could otherwise point elsewhere. */
void plan_pin_links(struct plan *plan, const struct resolved *route, const char *origin);

/* Makes a path read-only, with what its links lead to; or notes that nothing is there yet. */
void plan_protect(struct plan *plan, const char *path, const char *origin);

void plan_notice(struct plan *plan, const char *format, ...) PRINTF_LIKE(2, 3);

/* The folder that an XDG variable names, or `fallback` beneath the home folder. */
const char *plan_xdg_folder(struct plan *plan, const char *variable, const char *fallback);
