#include "net/rules/registry.h"

#include <ctype.h>

#include "base/units.h"

#define AGE_MIN_MS 1000
#define AGE_MAX_MS (UINT64_C(3650) * 24 * 3600 * 1000)

static const struct {
	const char *host;
	enum registry registry;
} HOSTS[] = {
	{ "registry.npmjs.org", REGISTRY_NPM },   { "registry.npmjs.com", REGISTRY_NPM },
	{ "registry.yarnpkg.com", REGISTRY_NPM }, { "pypi.org", REGISTRY_PYPI },
	{ "pypi.python.org", REGISTRY_PYPI },     { "files.pythonhosted.org", REGISTRY_PYPI_FILES },
};

enum registry registry_to_check(const struct network_policy *network, const struct host *host)
{
	for (size_t i = 0; network->min_package_age_ms > 0 && i < COUNT_OF(HOSTS); i++)
		if (same(HOSTS[i].host, host->name))
			return HOSTS[i].registry;
	return REGISTRY_NONE;
}

int network_read_min_package_age(struct pool *pool, struct network_policy *network,
				 const char *value, struct error *err)
{
	(void)pool;
	uint64_t age_ms = 0;

	/* A bare number means days to npm, minutes to pnpm and seconds to our other options. */
	if (!same(value, "none") &&
	    (units_parse(UNIT_MILLISECONDS, value, &age_ms, err) < 0 || age_ms < AGE_MIN_MS ||
	     age_ms > AGE_MAX_MS || !isalpha((unsigned char)value[strlen(value) - 1])))
		return refuse(
			err,
			"'%.64s' is not a time with its unit, from 1s to 3650d, such as 7d or "
			"36h; nor is it 'none'",
			value);
	network->min_package_age_ms = age_ms;
	return 0;
}
