/* A run's use of its kept folders. */
#pragma once

#include "plan/core/plan.h"

struct kept;

/*
 * Once the plan is complete: makes those that are missing. It lays each folder of a
 * lasting sandbox over its sealed layers, its root and its caches too. Close it even on failure,
 * unless it is NULL.
 */
int kept_open(struct kept **kept, struct plan *plan, int init_pidfd, struct error *err);

/* Takes NULL too. */
bool kept_has_overlay(const struct kept *kept);

/* The mount for a KEPT step that is an overlay. The caller owns it. */
int kept_take_mount(const struct kept *kept, const struct step *step, struct error *err);

void kept_close(struct kept *kept);

/* Makes a folder in the store, unless it is there. The way to it is ours, but it is the command's.
 */
int kept_make_folder(struct plan *plan, const char *path);
