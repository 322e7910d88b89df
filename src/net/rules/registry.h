/* The package registries that --min-package-age applies to. */
#pragma once

#include "net/rules/policy.h"

enum registry {
	REGISTRY_NONE,
	REGISTRY_NPM,
	REGISTRY_PYPI,
	REGISTRY_PYPI_FILES,
};

/* The one whose packages must have an age, if this is its host. */
enum registry registry_to_check(const struct network_policy *network, const struct host *host);

network_reader network_read_min_package_age;
