/* Reads a JSON Web Token's claims, without checking its signature. */
#pragma once

#include "base/json.h"

/* The caller owns them. NULL if that is no such token. */
json_t *jwt_claims(const char *token);

/* In seconds since 1970; or 0. */
int64_t jwt_expiry(const char *token);
