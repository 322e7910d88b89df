/* The tools with which each part of hutch adds to a plan that is not frozen yet. */
#pragma once

#include "base/path.h"
#include "plan/core/plan.h"

#define PLAN_JAVA_OPTIONS "JAVA_TOOL_OPTIONS"

/* What is needed only while a plan is being made. */
struct plan_draft {
	struct debug_log debug;
	const char *result_path; /* resolved; or NULL */
	struct workspace
		*survey;     /* borrowed from a supervisor; without one, no checkpoint is made */
	const char *project; /* without a workspace: a folder to survey as one; or NULL */
	struct layout base;  /* what every sandbox on this host has */
	struct gitrepo repo; /* the workspace's */
	struct gitconfig personal_git;
	struct registries *registries; /* those whose logins are lent; or NULL */
	struct etc_copy *etc_copy;     /* or NULL */
	struct strings left_out;       /* lines for `hutch explain`; see plan/left_out.h */
	struct strings hidden;         /* host paths that no grant may show */
	struct strings
		absent;    /* host-run paths outside the table's, at which there is nothing yet */
	bool is_surveying; /* the guards that are added now are surveyed */
	bool is_launch;    /* and not just to be shown, so commands may be run for it */
	bool has_given;    /* the plan's `given` is filled in */
	struct {
		struct strings certificates; /* the system's come first */
		size_t system_count;
		bool is_shown; /* inside, in place of the system's own */
	} trust;
};

/* builder.c */

void layout_add(struct pool *pool, struct layout *layout, struct step step);

void plan_add(struct plan *plan, struct step step);
void plan_add_file(struct plan *plan, const char *path, const char *text, struct origin origin);
void plan_set_file(struct plan *plan, const char *path, const struct text *content);

/* Adds the links on a route, so that the path works inside as it was spelled. */
void plan_add_links(struct plan *plan, const struct resolved *route, struct origin origin);

/* Shares `source` with the rights and origin in `how`; at its own path unless `how` gives one. */
void plan_add_share(struct plan *plan, const struct resolved *source, struct step how);

void plan_add_guard(struct plan *plan, struct guard guard);

/* Adds a file that holds `guard.text`, and returns the guard that puts it in place of a host file.
 */
struct guard guarded_add_private_copy(struct pool *pool, struct guarded *guarded,
				      struct layout *layout, struct guard guard);

/* Has a copy of git config start as an earlier run left it. */
void plan_resume_config(struct plan *plan, const struct config_copy *copy, const char *text);

/* Pins each link on a route that the command could otherwise point elsewhere. */
void plan_pin_links(struct plan *plan, const struct resolved *route, struct origin origin);

/* Makes a path read-only, with what its links lead to; or notes that nothing is there yet. */
void plan_protect(struct plan *plan, const char *path, struct origin origin);

void plan_configure_broker(struct plan *plan, enum broker_setting setting, const char *value);

void plan_notice(struct plan *plan, const char *format, ...) PRINTF_LIKE(2, 3);

/* The folder that an XDG variable names, or `fallback` beneath the home folder. */
const char *plan_xdg_folder(struct plan *plan, const char *variable, const char *fallback);

/* hides.c */

bool plan_is_kernel_path(const char *path);

/* Keeps a host path out of reach, whatever grants it. */
int plan_hide(struct plan *plan, const struct resolved *target, struct origin origin,
	      struct error *err);

/* Whether a route ends in what is hidden, or leads through a link that lies there. */
bool plan_is_hidden(const struct plan *plan, const struct resolved *route);

/* Hides all that --hide names. */
int plan_hides(struct plan *plan, struct error *err);

/* variables.c: the command's. Looking one up gives NULL if it isn't set. */

void plan_set_variable(struct plan *plan, const char *name, const char *value);
const char *plan_variable(const struct plan *plan, const char *name);

/* Each is NAME=VALUE. The first leaves one alone that is set already. */
void plan_set_defaults(struct plan *plan, const struct strings *settings);
void plan_set_given(struct plan *plan, const struct strings *given);
