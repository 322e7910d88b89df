/* Reads files of NAME=VALUE lines. Nothing in them is expanded, and errors never quote a value. */
#pragma once

#include "base/pool.h"

#define ENVFILE_BYTES_MAX (256 * KIB)

/* Adds one "NAME=VALUE" to `settings` for each assignment. */
int envfile_parse(struct pool *pool, const char *bytes, size_t size, struct strings *settings,
		  struct error *err);
