/* Who launched hutch and from where, and what the paths that they typed mean. */
#pragma once

#include "base/resolve.h"
#include "policy/policy.h"

#define FALLBACK_USER "hutch"

/* NULL if the current folder is gone. */
const char *paths_cwd(struct pool *pool);

/* Clean, absolute, and never "/". */
const char *paths_home(struct pool *pool);

/* The folder that an XDG variable names, or `fallback` beneath `home`. */
const char *paths_xdg_folder(struct pool *pool, const char *home, const char *variable,
			     const char *fallback);

/* Where hutch keeps its state. */
const char *paths_state_folder(struct pool *pool, const char *home);

/* The same, with links resolved. */
const char *paths_store(struct pool *pool);

/* Whatever this run's workspace is, the current folder may have been an earlier one's. */
bool paths_could_be_workspace(const char *cwd, const char *real_home);

/* Makes a typed path absolute, with "~" for the home folder. */
int paths_absolute(struct pool *pool, const char *typed, const char **path, struct error *err);

/*
 * Resolves a typed path, refusing a route through a link in a writable folder or the current one:
 * a command could have planted that link in an earlier run. A missing path gives -ENOENT.
 */
int paths_resolve(struct pool *pool, const struct policy *policy, const char *typed,
		  struct resolved *resolved, struct error *err);

/* Whether a typed path names one of the launcher's own descriptors, as `<(...)` gives. */
bool paths_is_stream(const char *typed);

/* Adds the tops of the projects that `folder` lies in, where a sandbox may have worked. It may be
 * NULL. */
void paths_add_projects(struct pool *pool, const char *folder, const char *real_home,
			struct strings *folders);

/* Whether what was typed for an image is a path. It goes by the spelling alone, so that no file can
 * take the place of a name. */
bool paths_is_image(const char *typed);

/* What follows a prefix such as "oci:". */
const char *paths_without_transport(const char *typed);
