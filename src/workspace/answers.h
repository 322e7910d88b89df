/*
 * An agent saves what the user has allowed in a file of the project, which the same agent would
 * obey outside. So the sandbox gets a private copy, and the store remembers that from run to run. A
 * mount needs a file to lie on: where the host has none, a placeholder stands there while runs
 * last.
 */
#pragma once

#include "workspace/store.h"

#define ANSWERS_BYTES_MAX MIB

bool answers_is_placeholder(const struct text *content);

/* Turns the file at `path` into one, in place. Returns a negative errno on failure. */
int answers_leave_placeholder(const char *path);

/* `host` is what the host's file holds. The answers are dropped once that changes. */
int answers_save(const struct store *store, const char *path, const struct text *host,
		 const char *answers);

/* Or NULL. */
const char *answers_load(const struct store *store, struct pool *pool, const char *path,
			 const struct text *host);

/* For each path that has answers. The store is locked. */
void answers_put_placeholders(const struct store *store);
void answers_remove_placeholders(const struct store *store);
