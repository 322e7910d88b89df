/* One folder as an overlay of several layers shows it. Each function returns a negative errno on
 * failure. */
#pragma once

#include "base/tree.h"
#include "store/sealed.h"

#define MERGED_MAX (SEALED_MAX + 1)

struct merged {
	int fds[MERGED_MAX];              /* of the folders that show through, topmost first */
	unsigned char layers[MERGED_MAX]; /* for each, its place among those of the top folder */
	size_t count;
	bool is_opaque; /* nothing beneath these shows */
};

#define AUTO_MERGED __attribute__((cleanup(merged_close)))

void merged_close(struct merged *merged);

/* Lays the folder `name` beneath those that a top folder has so far. */
int merged_add(struct merged *merged, int folder_fd, const char *name);

/* Sorted, with a name as often as it occurs. */
int merged_list(struct pool *pool, const struct merged *merged, struct strings *names);

/* The index in `fds` of the topmost that has `name`, whiteouts included. With none, `st` has a mode
 * of 0. */
int merged_find(const struct merged *merged, const char *name, struct stat *st);

/* `inner` must be empty, and stays so if `name` is no folder. */
int merged_enter(const struct merged *outer, const char *name, struct merged *inner);

/* Whether its lowest folder was copied up from something further down. */
bool merged_has_origin(const struct merged *merged);
