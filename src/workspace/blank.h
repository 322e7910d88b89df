/*
 * The one judgement of what is secret in settings and scripts. A function with `out` writes the
 * rest of the text there, and returns whether anything was left out. The text may come from a
 * sandbox. No I/O.
 */
#pragma once

#include "base/text.h"

/* For INI, JSON, YAML, TOML and XML, whose syntax stays whole. A reference such as ${TOKEN} stays.
 */
bool blank_settings(const char *text, size_t size, struct text *out);

struct blank_place {
	const char *key;
	const char *flag;    /* the item before it in a list; or NULL */
	bool is_variable;    /* it lies in an object of which blank_names_secrets() holds */
	const char *program; /* that it is an argument of; or NULL */
};

/* For one value of a file that has been parsed. */
bool blank_setting(const struct blank_place *place, const char *value, struct text *out);

/* Whether a key, or a file, is named for a secret. */
bool blank_is_secret_name(const char *name);

/* Whether any name in an object with this key may be a secret's, as in "env". */
bool blank_names_secrets(const char *key);

/* Whether the value is a command, or the words of one. */
bool blank_names_command(const char *key);

/* For a script or instructions: only what is random, and has a token's prefix, name or place. */
bool blank_text(const char *text, size_t size, struct text *out);

/* For any text, such as a reflog: only the logins in its URLs. */
bool blank_urls(const char *text, size_t size, struct text *out);
