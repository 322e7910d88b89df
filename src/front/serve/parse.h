/* The small languages in a client's request. Nothing here does I/O. */
#pragma once

#include "base/error.h"
#include "base/pool.h"

/* PORT-ID.DOMAIN. Returns the id, or NULL. */
const char *parse_host(struct pool *pool, const char *host, uint16_t *port);

/* Returns what stands for the route's "*", or "", or NULL if the path is another. The path may
 * have "/v2" before it. */
const char *parse_route(struct pool *pool, const char *route, const char *path);

/* Adds its keys and values in turn. */
void parse_metadata(struct pool *pool, const char *query, struct strings *pairs);

/* RFC 3339, to milliseconds since 1970. */
int parse_time(const char *text, int64_t *ms, struct error *err);
