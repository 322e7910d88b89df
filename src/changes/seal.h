/*
 * Saves a sandbox's state, and makes new layers from a saved one. A saved state is a layer with
 * nothing of its own but hutch's records, on a stack of sealed ones. Where overlayfs can't serve,
 * it is a whole copy instead.
 */
#pragma once

#include "changes/draft.h"
#include "changes/sweep.h"
#include "store/layer.h"

struct saved {
	struct draft draft;
	struct sealed sealed; /* what it lies on */
	json_t *facts;
	json_t *hidden; /* see copy_find_hidden() */
	bool is_stacked;
	bool skips_sync; /* the draft need not reach the disk */
};

#define AUTO_SAVED __attribute__((cleanup(saved_close)))
#define SAVED_CLOSED ((struct saved){ .draft = DRAFT_CLOSED })

void saved_close(struct saved *saved);

/* Whether it may lie on sealed layers. */
bool seal_can_stack(struct layer *layer);

/* Whether a copy of it would take longer than to start the sandbox again. */
bool seal_is_large(const struct layer *layer);

enum seal_method {
	SEAL_IN_PLACE, /* nothing can write to it any more */
	SEAL_CHANGES,  /* see copy_changes.h */
	SEAL_WHOLE,
};

/* Saves the layer that is loaded, which may be a snapshot. The caller has the sandbox's turn. */
int seal_save(struct layer *layer, enum seal_method method, struct saved *saved,
	      struct chores *chores, struct error *err);

/* Another of the same. */
int seal_clone(const struct layer *layer, const struct saved *saved, struct saved *clone,
	       struct error *err);

/* For a locked sandbox: copies its part of the workspace out of the sealed layers, into its own. */
int seal_open_workspace(struct layer *layer, struct error *err);
