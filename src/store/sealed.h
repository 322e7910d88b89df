/*
 * Sealed layers: what a sandbox had written when it was saved, in sealed/ID. One never changes, and
 * any number of sandboxes and snapshots lie on it. The facts of a layer, sealed or not, name the
 * one beneath it, so a stack is a chain. ID.flat, once it is there, stands for ID and some of those
 * beneath.
 *
 * No count is stored, so none can be wrong after a kill. A layer's users are the facts that lead to
 * it, and the processes that hold a shared lock on it. Whoever writes such facts holds that lock.
 */
#pragma once

#include "base/records.h"

#define SEALED_FOLDER "sealed"
#define SEALED_FACTS "facts"
#define SEALED_FLAT ".flat"
#define SEALED_ID_BYTES 8 /* spelled in hex */
#define SEALED_MAX 32     /* in one stack */

/* In the facts. */
#define SEALED_KEY "sealed"
#define SEALED_WHOLE_KEY "whole workspace" /* the layers beneath don't count for that */

/* A stack that is held, topmost first. */
struct sealed {
	const char *paths[SEALED_MAX];
	int fds[SEALED_MAX];
	size_t count;
	size_t workspace_count; /* those that count for the workspace */
};

#define AUTO_SEALED __attribute__((cleanup(sealed_release)))

bool sealed_is_id(const char *id);

/* Holds the layers that lie beneath `facts`. Returns -ENOENT if one of them has gone. */
int sealed_hold(struct sealed *sealed, struct pool *pool, const char *store, const json_t *facts,
		struct error *err);

void sealed_release(struct sealed *sealed);

/* Whether this folder of a layer belongs to the workspace. */
bool sealed_is_of_workspace(const char *part);

/*
 * An overlay's lowers for one folder of a layer, such as "home" or "root/usr", topmost first and
 * then NULL. Gives NULL if no layer has anything there.
 */
const char *const *sealed_lowers(struct pool *pool, const struct sealed *sealed, const char *part);
