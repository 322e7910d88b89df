#pragma once

#include <linux/capability.h>

#include "base/error.h"

#define CAPABILITY(number) (UINT64_C(1) << (number))

/* Gives up all others for good. `kept` lies within the first 32. Returns a negative errno. */
int capabilities_keep(uint64_t kept);
