/* Requests that are for a sandbox: its envd, its interpreter, or a port. */
#pragma once

#include "front/serve/request.h"

/* Returns 0 if it is not one. Otherwise it gets an upstream or a response, or fails. */
int traffic_route(struct request *request, struct error *err);

/* For a peer's question: whether a sandbox here has signed the /files address in the query. */
bool traffic_knows_signature(struct request *request);
