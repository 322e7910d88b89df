#pragma once

/* cmocka.h needs these before it. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

/* Ours is a function of the same name. */
#undef fail

#include "base/pool.h"

#define TEST(name) static void name(void **state __attribute__((unused)))
#define assert_mentions(text, part) assert_non_null(strstr(text, part))
