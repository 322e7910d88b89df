/* A secret that hutch took from a package manager's settings is known by its variable's name. */
#pragma once

#include "base/util.h"

#define LENT_PREFIX "HUTCH_REGISTRY_"

static inline bool secret_is_lent(const char *variable)
{
	return after_prefix(variable, LENT_PREFIX);
}
