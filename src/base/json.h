/* Untrusted strings in JSON. */
#pragma once

#include <jansson.h>

#include "base/pool.h"

/* Any bytes as a JSON string: what is not printable UTF-8 is spelled \xNN. NULL gives null. */
json_t *json_printable(const char *string);

json_t *json_printable_list(const struct strings *list);

/* Any bytes as a JSON string: NUL, and what is not UTF-8, become U+FFFD. */
json_t *json_unicode_bytes(const char *bytes, size_t size);
json_t *json_unicode(const char *string);

/* An object's member, or "" if that is not a string. */
const char *json_text(const json_t *object, const char *name);

/* An object's member, or 0 if that is not an integer. */
long long json_whole(const json_t *object, const char *name);
