/*
 * What --from starts on: a sandbox with an empty layer on its source's sealed ones. It lies among
 * the drafts, where nothing leads to it, so it is swept away once we let go of it, even by a kill.
 */
#pragma once

#include "policy/policy.h"
#include "store/layer.h"

/* hutch-review answers with this; and on success, with its hold on the draft and its channel to the
 * sweep. It holds the sealed layers until we hang up. */
#define PASSING_TASK "--from"

struct passing_answer {
	int status;
	struct error err;
	char id[2 * SEALED_ID_BYTES + 1];
};

struct passing {
	struct layer layer; /* loaded and held */
	int sweep_fd;
};

#define AUTO_PASSING __attribute__((cleanup(passing_close)))
#define PASSING_CLOSED ((struct passing){ LAYER_CLOSED, -1 })

/* For a policy with --from. The helper must lie in none of the `writable` folders. */
int passing_open(struct passing *passing, const struct policy *policy, const char *store,
		 const struct strings *writable, struct error *err);

/* Gives its layer to a sandbox that is locked and has none, and loads and saves that. */
int passing_keep(const struct passing *passing, struct layer *layer, bool is_lasting,
		 struct error *err);

/* Makes it the sandbox of `hutch run --cow --name NAME`. */
int passing_name(struct passing *passing, const char *name, struct error *err);

/* Removes that sandbox again, if there is one. */
void passing_unname(struct passing *passing);

void passing_close(struct passing *passing);
