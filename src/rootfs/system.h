/* What every sandbox has: system folders, a little of /etc, /dev, /proc and private space. */
#pragma once

#include "plan/core/builder.h"

#define SYSTEM_NIXOS_ETC "/etc/static" /* a link into the store, through which the others lead */

/* A root of the sandbox's own brings the rest; see steps.h. */
void plan_system(struct plan *plan);

/* What the programs that run around a guest need. No step holds another. */
void plan_system_of_engine_root(struct plan *plan);

/* Whether a host path is, or lies in, a folder that every sandbox sees. */
bool plan_is_system_path(const char *path);

/* Whether what has this name in /etc stays out, however public it is. */
bool system_leaves_out_of_etc(const char *name);
