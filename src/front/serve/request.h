/* One request of a client, on that connection's thread. */
#pragma once

#include <microhttpd.h>

#include "front/serve/server.h"
#include "front/serve/upstream.h"

#define REQUEST_BODY_BYTES_MAX MIB /* of a control route */

struct request {
	struct server *server;
	struct MHD_Connection *connection;
	struct pool pool;
	const char *method, *path;
	const char *target; /* the path and the query, as they came */
	bool has_begun;
	bool has_token;   /* of a sandbox here, so its body may take any time */
	struct text body; /* of a control route */
	uint64_t dropped_bytes;

	/* What to do with it: the first of these that is set. */
	struct MHD_Response *response;
	struct upstream *upstream;
	const struct route *route;

	unsigned status;
	bool is_chunked, has_stopped_sending; /* toward the upstream */
	bool is_of_own_origin; /* the upstream answers under a host name of its own */
};

/* Each may return NULL. */
const char *request_header(const struct request *request, const char *name);
const char *request_bearer(const struct request *request);
const char *request_parameter(const struct request *request, const char *name);

int request_socket(const struct request *request);

/* The peer whose node an id names, unless the request has come from one; or NULL. */
const struct peer *request_peer_for(const struct request *request, const char *id);

/* These set the response. The first takes `body` over, which may be NULL. */
void request_answer(struct request *request, unsigned status, json_t *body);
void request_answer_text(struct request *request, unsigned status, const char *type,
			 const char *text);
void request_fail(struct request *request, const struct error *err);

/* E2B's Error. The errno decides the status. */
json_t *error_as_json(const struct error *err);
