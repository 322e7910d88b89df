/*
 * A stack is an overlay that stands for the root, or for /usr. From the top, it has a writable
 * folder if there is --sudo, and the sealed layers beneath that; a skeleton in the scratch tmpfs,
 * with the nodes of the steps that lie in it; and its lowers. Init mounts it, so it has no right
 * that the sandbox's root lacks.
 */
#pragma once

#include "base/ids.h"
#include "init/root_state.h"

/* For init, with no heap. Returns a detached mount of step `index`. */
int stack_mount(const struct root *root, const struct layout *layout, size_t index,
		struct error *err);

/* The host's folders that a stack is made of, in the order that init takes them; then NULL. */
const char *stack_part(const struct step *stack, size_t index);

/* For root: a detached mount of that part. */
int stack_clone_part(const struct identity *identity, const struct ids *ids,
		     const struct step *stack, size_t index, struct error *err);

/* For root: a read-only mount of a host folder, with id N shown as the range's id N. */
int stack_clone_shifted(const struct ids *ids, const char *path, struct error *err);
