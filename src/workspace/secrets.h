/* Tells a secret by its content. No I/O. */
#pragma once

#include "base/util.h"

/* A file of keys or credentials is no larger. */
#define SECRETS_FILE_BYTES_MAX (64 * KIB)

/* "private key" or "credentials" for a file that is one, as against source that quotes one; or
 * NULL. */
const char *secrets_recognize(const char *text);
