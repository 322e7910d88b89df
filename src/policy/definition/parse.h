/* Reads a definition: a YAML mapping from the names of options to their values. It is untrusted. */
#pragma once

#include "policy/options.h"

#define DEFINITION_FORMAT_VERSION 1
#define DEFINITION_BYTES_MAX (64 * KIB)
#define DEFINITION_SETTINGS_MAX 1024

/* `name` begins each setting's origin, and each error. Values are checked as flags' are. */
int definition_parse(struct pool *pool, const char *name, const char *bytes, size_t size,
		     struct setting_list *settings, struct error *err);
