#include "front/serve/parse.h"

#include <stdlib.h>
#include <time.h>

#include "base/percent.h"
#include "front/serve/record.h"
#include "net/rules/host.h"

const char *parse_host(struct pool *pool, const char *host, uint16_t *port)
{
	size_t digits = strcspn(host, "-");
	if (!host[digits] || !port_parse(host, digits, port))
		return NULL;
	const char *id = pool_copy(pool, host + digits + 1, strcspn(host + digits + 1, ".:"));
	return id_node(id) ? id : NULL;
}

const char *parse_route(struct pool *pool, const char *route, const char *path)
{
	path = after_prefix(path, "/v2") ?: path;
	size_t fixed = strcspn(route, "*");
	if (strncmp(path, route, fixed) != 0)
		return NULL;
	size_t size = route[fixed] ? strcspn(path + fixed, "/") : 0;
	return same(path + fixed + size, route + fixed + (route[fixed] != '\0'))
		       ? pool_copy(pool, path + fixed, size)
		       : NULL;
}

/* A query within the query, whose keys and values the SDKs encode once more. */
void parse_metadata(struct pool *pool, const char *query, struct strings *pairs)
{
	for (const char *at = query; *at;) {
		size_t size = strcspn(at, "&"), key_size = min_u64(strcspn(at, "="), size);
		const char *const ends[][2] = { { at, at + key_size },
						{ at + min_u64(key_size + 1, size), at + size } };
		for (size_t i = 0; i < COUNT_OF(ends); i++) {
			AUTO_TEXT struct text once = { 0 }, twice = { 0 };
			percent_decode(ends[i][0], (size_t)(ends[i][1] - ends[i][0]), &once);
			percent_decode(text_string(&once), once.size, &twice);
			strings_add(pool, pairs, pool_text(pool, &twice));
		}
		at += size + (at[size] == '&');
	}
}

int parse_time(const char *text, int64_t *ms, struct error *err)
{
	struct tm parts = { 0 }, zone = { 0 };
	char *rest = strptime(text, "%Y-%m-%dT%T", &parts);
	double fraction = rest && *rest == '.' ? strtod(rest, &rest) : 0;
	if (!rest || fraction >= 1 || !(rest = strptime(rest, "%z", &zone)) || *rest)
		return refuse(err, "startedAfter must be a time such as 2030-01-31T12:00:00Z");
	*ms = (timegm(&parts) - zone.tm_gmtoff) * 1000 + (int64_t)(fraction * 1000 + 0.001);
	return 0;
}
