/* Programs' settings files as trees. The text may come from a sandbox. No I/O. */
#pragma once

#include "base/json.h"

#define SETTINGS_BYTES_MAX (32 * MIB) /* ~/.claude.json has every project's history */
#define SETTINGS_DEPTH_MAX 32         /* of TOML; jansson has a bound of its own */

enum settings_format {
	SETTINGS_NONE,
	SETTINGS_JSON, /* comments and trailing commas are allowed */
	SETTINGS_TOML, /* a date becomes a string */
};

enum settings_format settings_format_of(const char *path);

/* Returns an object, or NULL with the line of the fault in `err`. */
json_t *settings_parse(enum settings_format format, const char *text, struct error *err);

void settings_write(enum settings_format format, json_t *settings, struct text *out);
