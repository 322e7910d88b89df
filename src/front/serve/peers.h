/* Questions to all the other servers. A request that one of them has passed on asks none. */
#pragma once

#include "front/serve/request.h"

#define PEERS_SIGNATURE_PATH "/node/signature"

/* Adds each one's list. It fails if one is away, since a list that lacks its part would mislead. */
int peers_gather(struct request *request, json_t *items, struct error *err);

/* Finds the first whose list at `target` isn't empty. If none has one, that gives NULL, but fails
 * if one is away. */
int peers_find(struct request *request, const char *target, const struct peer **peer,
	       struct error *err);
