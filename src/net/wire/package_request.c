#include "net/wire/package_request.h"

#include <stdlib.h>
#include <strings.h>

#define SEGMENTS_MAX 6
#define NAME_BYTES "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-._~!*'()"
#define METADATA_SUFFIX ".metadata"

/* The weight that a header such as Accept gives to that very word; or 0. */
static double weight_of(const struct fields *fields, const char *name, const char *word)
{
	for (const char *at = fields_find(fields, name) ?: ""; *at; at += strcspn(at, ",")) {
		at += strspn(at, ", \t");
		if (strcspn(at, ",; \t") != strlen(word) ||
		    strncasecmp(at, word, strlen(word)) != 0)
			continue;
		const char *weight = memmem(at, strcspn(at, ","), "q=", 2);
		return weight ? strtod(weight + 2, NULL) : 1;
	}
	return 0;
}

bool package_request_takes_gzip(const struct fields *fields)
{
	return weight_of(fields, "accept-encoding", "gzip") > 0;
}

static bool prefers_json(const struct fields *fields)
{
	double json = weight_of(fields, "accept", PYPI_JSON_TYPE);
	return json > 0 && json >= weight_of(fields, "accept", "text/html") &&
	       json >= weight_of(fields, "accept", "application/vnd.pypi.simple.v1+html");
}

/* Returns how many there are, but no more than SEGMENTS_MAX. */
static size_t split(struct pool *pool, const char *path, const char **segments)
{
	size_t count = 0;
	for (path += strspn(path, "/"); *path && count < SEGMENTS_MAX; path += strspn(path, "/")) {
		segments[count++] = pool_copy(pool, path, strcspn(path, "/"));
		path += strcspn(path, "/");
	}
	return count;
}

static bool is_name(const char *text)
{
	return text[0] && !text[strspn(text, NAME_BYTES)];
}

/* Returns how many segments NAME or @SCOPE/NAME took, or 0. */
static size_t take_npm_name(struct pool *pool, const char **segments, size_t count,
			    const char **name)
{
	if (count >= 2 && segments[0][0] == '@' && is_name(segments[0] + 1) &&
	    is_name(segments[1])) {
		*name = pool_printf(pool, "%s/%s", segments[0], segments[1]);
		return 2;
	}
	*name = segments[0];
	return count >= 1 && is_name(segments[0]);
}

static struct package_request read_npm(struct pool *pool, const char **segments, size_t count)
{
	const char *name;
	if (count > 3 && same(segments[0], "-") && same(segments[1], "package") &&
	    same(segments[count - 1], "dist-tags") &&
	    take_npm_name(pool, segments + 2, count - 3, &name) == count - 3)
		return (struct package_request){ PACKAGE_NPM_TAGS, name };
	if (count == 0 || same(segments[0], "-"))
		return (struct package_request){ PACKAGE_OTHER };

	size_t taken = take_npm_name(pool, segments, count, &name);
	if (taken == count)
		return (struct package_request){ PACKAGE_NPM_INDEX, name };
	if (taken > 0 && taken + 1 == count && !ends_with(segments[taken], ".tgz"))
		return (struct package_request){ PACKAGE_NPM_VERSION, name, segments[taken] };
	return (struct package_request){ PACKAGE_FILE };
}

static struct package_request read_pypi(const char **segments, size_t count,
					const struct fields *fields)
{
	if (count == 2 && strcasecmp(segments[0], "simple") == 0)
		return (struct package_request){ prefers_json(fields) ? PACKAGE_PYPI_JSON
								      : PACKAGE_PYPI_HTML,
						 segments[1] };
	if ((count == 3 || count == 4) && strcasecmp(segments[0], "pypi") == 0 &&
	    strcasecmp(segments[count - 1], "json") == 0)
		return (struct package_request){ PACKAGE_PYPI_API, segments[1] };
	bool is_file = count > 0 && strcasecmp(segments[0], "packages") == 0;
	return (struct package_request){ is_file ? PACKAGE_FILE : PACKAGE_OTHER };
}

struct package_request package_request_read(struct pool *pool, enum registry registry,
					    const char *method, const char *path,
					    const struct fields *fields)
{
	const char *segments[SEGMENTS_MAX] = { 0 };
	size_t count = split(pool, path, segments);
	struct package_request request = { PACKAGE_FILE };
	if (registry == REGISTRY_NPM)
		request = read_npm(pool, segments, count);
	else if (registry == REGISTRY_PYPI)
		request = read_pypi(segments, count, fields);

	/* Publishing uses the same paths. */
	bool is_read = same(method, "GET") || same(method, "HEAD");
	if (!is_read && (package_is_index(request.resource) ||
			 (registry == REGISTRY_NPM && same(method, "DELETE"))))
		request.resource = PACKAGE_OTHER;
	if (package_is_index(request.resource))
		return request;
	size_t cut = ends_with(path, METADATA_SUFFIX) ? strlen(METADATA_SUFFIX) : 0;
	request.name = pool_copy(pool, path, strlen(path) - cut);
	return request;
}
