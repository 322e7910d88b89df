/*
 * A layer in the making, on top of finished ones, seen as overlayfs will show them. The kernel
 * never follows a link here: they are read, and resolved against the stack's own root.
 */
#pragma once

#include "base/fd.h"
#include "base/pool.h"
#include "store/lowers.h"

#define STACK_OPAQUE_XATTR "user.overlay.opaque"

struct stack {
	int fds[LOWERS_MAX + 1]; /* the new layer, and then those below it */
	size_t count;
	size_t implied_count;   /* folders that were made for what they hold */
	bool depends_on_lowers; /* the new layer would have come out otherwise on other layers */
};

/* What shows at a path. Where nothing does, the mode is 0. */
struct stack_entry {
	size_t layer;
	struct stat st;
};

/* Each of these returns a negative errno on failure. */

/* `path` has no link in it. */
int stack_lookup(const struct stack *stack, const char *path, struct stack_entry *seen);

/*
 * Opens a folder of the new layer, and gives its `path` with links resolved. Those that the layer
 * lacks are made, like the ones below if there are any.
 */
int stack_open_folder(struct stack *stack, struct pool *pool, const char **path);

/* Copies what was seen in a lower layer into `folder_fd`, which stands for its folder. */
int stack_copy_up(struct stack *stack, const char *path, const struct stack_entry *seen,
		  int folder_fd);

/* Removes a name from the new layer, and makes a folder there that still hides what it hid. */
int stack_replace_with_folder(int folder_fd, const char *name);

int stack_make_opaque(int folder_fd, const char *name);
bool stack_is_opaque(int fd);

static inline bool stack_is_whiteout(const struct stat *st)
{
	return S_ISCHR(st->st_mode);
}
