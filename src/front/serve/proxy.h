/* Passes a client's request to an upstream, and the response back, as they come. */
#pragma once

#include "front/serve/request.h"

/* Sends the head. `own` fields replace the client's of those names, which must be in lower case.
 * Takes `upstream` over. */
void proxy_begin(struct request *request, struct upstream *upstream, const struct fields *own);

int proxy_to_peer(struct request *request, const struct peer *peer, struct error *err);

void proxy_send(struct request *request, const char *bytes, size_t size);

/* Ends the request's body, and sets the response. */
int proxy_respond(struct request *request, struct error *err);
