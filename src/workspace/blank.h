/*
 * Takes the tokens out of a file that tools need. Each function writes the rest of the text, and
 * returns whether anything was left out. The text may come from a sandbox. No I/O.
 */
#pragma once

#include "base/text.h"

/* For INI, JSON, YAML, TOML and XML, whose syntax stays whole. A reference such as ${TOKEN} stays.
 */
bool blank_settings(const char *text, size_t size, struct text *out);

/* For any text, such as a reflog: only what its URLs hold. */
bool blank_urls(const char *text, size_t size, struct text *out);
