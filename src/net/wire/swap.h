/* Puts a secret in the place of its placeholder. Each function says whether it did. */
#pragma once

#include "net/wire/http.h"

/* Leaves alone the headers that servers store or repeat, and that never carry a credential. */
bool swap_in_field(struct pool *pool, struct field *field, const char *placeholder,
		   const char *secret);

/* Only as the whole value of a parameter that the host takes for a credential, and only a secret
 * that no encoding of a URL would change, and so hide from redaction. */
bool swap_in_query(struct pool *pool, const char **target, const char *host,
		   const char *placeholder, const char *secret);

/* Whether a header's value has that text, as it is or within Basic credentials. */
bool swap_finds(const char *value, const char *text);
