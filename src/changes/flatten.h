/* Each layer of a stack costs every lookup a little, so a deep one is made shallow again. */
#pragma once

#include "base/error.h"

#define FLATTEN_ABOVE 10 /* layers */

/*
 * Writes a layer that stands for the sealed one `id` and several beneath it. All who lie on `id`
 * take that at their next start. Returns 1 if so, and 0 if there was no need.
 */
int flatten_stack(const char *store, const char *id, struct error *err);
