/* Notes for `hutch explain` what the sandbox lacks of the user's settings. No value is named. */
#pragma once

#include "plan/core/builder.h"

void left_out_keys(struct plan *plan, const char *where, const struct strings *keys);

/* The lines of `whole` that `shown` lacks, or has only a part of. */
void left_out_lines(struct plan *plan, const char *path, const char *whole, const char *shown);
