#pragma once

#include "base/pool.h"

#define RANDOM_BYTES_MAX 32

/* Twice as many hexadecimal digits as `bytes`, which no one can guess. A failure shows in the pool.
 */
const char *random_hex(struct pool *pool, size_t bytes);
