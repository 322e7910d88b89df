/*
 * To let the host's file show again, follow takes the sandbox's out of the layer. Nothing can be
 * taken out of a sealed one. A shadow lies over it instead: a copy of the host's file, or a
 * whiteout if the host has none. It is renewed whenever the layer follows, and a review passes over
 * it, so all else can take the path to be outside the layer.
 */
#pragma once

#include "changes/review.h"

/* `mount_fds` has the overlay of each root, or -1. Each returns a negative errno on failure. */

/* Opens the writable layer's folder that holds `path`, copied up from a sealed one if need be. */
int shadows_open_parent(struct review *review, const int *mount_fds, size_t root, const char *path);

/* Returns 0 if no sealed layer has the path, so that it can simply be removed; and else 1. */
int shadows_take_out(struct review *review, const int *mount_fds, struct change *change);

/* Brings each up to date, and removes those that have no sealed layer beneath them any more. */
int shadows_renew(struct review *review, const int *mount_fds);

/* Before the stamps are. */
int shadows_save(struct review *review, struct error *err);

/* For a layer that has no sealed workspace. */
int shadows_remove(struct layer *layer, struct error *err);
