#pragma once

#include "base/error.h"

/* Makes a file in `folder` that goes when it is closed. The caller owns the result. */
int tempfile_open(const char *folder, struct error *err);
