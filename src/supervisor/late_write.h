/*
 * The guards of a folder that a run may write from now on. It gets a plan, a checkpoint and a
 * watcher of its own, as if it were all that another run shared. Private to late_share.c, but for
 * the end of a run.
 */
#pragma once

#include "supervisor/supervisor.h"

#define LATE_WRITES_MAX 8

struct late_write {
	struct policy policy;
	struct grant grant;
	struct plan plan; /* the live guards point into it */
	struct watcher_client watcher;
	struct late_write *next;
};

/* Refuses a folder that can't be guarded as at a start. `trial` is the whole run's plan with it. */
int late_write_check(struct supervisor *supervisor, const struct plan *trial,
		     const struct step *share, struct error *err);

/* Surveys the folder, and starts its watcher. `late` is zeroed. Keep it or drop it afterwards. */
int late_write_begin(struct late_write *late, struct supervisor *supervisor,
		     const struct plan *trial, const struct step *share, struct error *err);

/* For a folder that is mounted, and whose steps the live guards have. */
int late_write_keep(struct late_write *late, struct supervisor *supervisor,
		    const struct plan *trial, struct error *err);

/* For one that the command has never seen. */
void late_write_drop(struct late_write *late);

/* Frees a run's, once their watchers have answered. */
void late_writes_close(struct late_write *first);
