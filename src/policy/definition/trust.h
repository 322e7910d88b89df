/* The definition files that a person has read and trusted: for each place, one exact content. */
#pragma once

#include "base/pool.h"

#define TRUST_FORMAT_VERSION 1

enum trust_state {
	TRUST_NEVER_GIVEN,
	TRUST_OUTDATED, /* other content was trusted there */
	TRUST_GIVEN,
};

/* `path` is resolved. `text` is NULL for a file that isn't there. */
enum trust_state trust_look_up(struct pool *pool, const char *path, const char *text);

int trust_record(struct pool *pool, const char *path, const char *text, struct error *err);

/* Returns whether there was anything to forget, or a negative errno. */
int trust_forget(struct pool *pool, const char *path, struct error *err);
