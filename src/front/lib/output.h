/* A command's output as text, for the fronts that stand on the library. */
#pragma once

#include <hutch.h>

#include "base/text.h"

/* As valid UTF-8, with a line where bytes are left out. */
void output_put(struct text *text, const struct hutch_output *output);
