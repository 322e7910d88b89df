/* A JSON Web Token's claims. No signature is checked, or made. */
#pragma once

#include "base/json.h"

/* The caller owns them. NULL if that is no such token. */
json_t *jwt_claims(const char *token);

/* Adds a token that has these claims, and that no host would take. */
void jwt_put_unsigned(const json_t *claims, struct text *out);

/* In seconds since 1970; or 0. */
int64_t jwt_expiry(const char *token);
