/* Puts a secret in the place of its placeholder, in one request header. */
#pragma once

#include "net/wire/http.h"

/* Leaves alone the headers that servers store or repeat, and that never carry a credential. */
void swap_secret(struct pool *pool, struct field *field, const char *placeholder,
		 const char *secret);
