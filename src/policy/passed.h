/* The launcher's variables that go into a sandbox unasked. Each list ends with NULL. */
#pragma once

#include <stdbool.h>

extern const char *const PASSED_ALWAYS[], *const PASSED_WITH_SYSTEM[];

bool passed_unasked(const char *name);
