/* What a request to a package registry asks for. */
#pragma once

#include "net/rules/registry.h"
#include "net/wire/http.h"

enum package_resource {
	PACKAGE_OTHER, /* search, audit, accounts and web pages */
	PACKAGE_FILE,
	PACKAGE_NPM_INDEX,
	PACKAGE_NPM_VERSION, /* one version's part of that */
	PACKAGE_NPM_TAGS,
	PACKAGE_PYPI_JSON, /* the simple index */
	PACKAGE_PYPI_HTML, /* the same */
	PACKAGE_PYPI_API,  /* /pypi/NAME/json and /pypi/NAME/VERSION/json */
};

struct package_request {
	enum package_resource resource;
	const char *name;    /* of the package; for a file, the path by which an index knows it */
	const char *version; /* or tag, of PACKAGE_NPM_VERSION */
};

/* `path` is decoded. What might be a file is taken for one. */
struct package_request package_request_read(struct pool *pool, enum registry registry,
					    const char *method, const char *path,
					    const struct fields *fields);

bool package_request_takes_gzip(const struct fields *fields);

static inline bool package_is_index(enum package_resource resource)
{
	return resource >= PACKAGE_NPM_INDEX;
}

static inline bool package_is_npm_index(enum package_resource resource)
{
	return package_is_index(resource) && resource <= PACKAGE_NPM_TAGS;
}

#define PYPI_JSON_TYPE "application/vnd.pypi.simple.v1+json"
