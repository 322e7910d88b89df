/* The response on standard output. Each function takes its JSON over, and ends the program if the
 * client has gone. */
#pragma once

#include "front/envd/request.h"

#define REPLY_CONNECT_STREAM "application/connect+json"

/* With no `body`, the status is 204. */
void reply_json(json_t *body);

/* The errno decides the status. Connect has names for those, and E2B's other routes numbers. */
void reply_error(const struct error *err, bool is_connect);

/* A stream is chunked, so that a client can tell one that was cut off. */
void reply_begin(struct request *request, const char *content_type);
void reply_chunk(const void *bytes, size_t size);
void reply_end(void);

/* One message of a Connect stream, which it begins if need be. */
void reply_message(struct request *request, json_t *message);

/* Ends that stream. `err` may be NULL. */
void reply_end_messages(struct request *request, const struct error *err);
