/* Reads a definition: a YAML mapping from the names of options to their values. It is untrusted. */
#pragma once

#include "policy/options.h"

#define DEFINITION_FORMAT_VERSION 1
#define DEFINITION_BYTES_MAX (64 * KIB)
#define DEFINITION_SETTINGS_MAX 1024
#define DEFINITION_BOM "\xef\xbb\xbf"

/* `name` begins each setting's origin, and each error. Values are checked as flags' are. */
int definition_parse(struct pool *pool, const char *name, const char *bytes, size_t size,
		     struct setting_list *settings, struct error *err);

/* These two serve srt's format as well. The first checks a file's bytes, and drops a BOM. */
int definition_text(struct pool *pool, const char *name, const char *bytes, size_t size,
		    const char **text, struct error *err);
bool definition_has_control(const char *value, const char *allowed);
