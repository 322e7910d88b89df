#include "net/broker/grpc.h"

#include <strings.h>

#define CONTENT_TYPE "application/grpc"

static const char *grpc_status(int http_status)
{
	switch (http_status) {
	case 401:
		return "16"; /* UNAUTHENTICATED */
	case 403:
		return "7"; /* PERMISSION_DENIED */
	case 413:
	case 431:
		return "8"; /* RESOURCE_EXHAUSTED */
	case 502:
	case 503:
		return "14"; /* UNAVAILABLE */
	default:
		return "13"; /* INTERNAL */
	}
}

/* Not gRPC-Web, whose type goes on with a hyphen. */
static bool is_call(const struct message *request)
{
	const char *type = fields_find(&request->fields, "content-type") ?: "";
	return strncasecmp(type, CONTENT_TYPE, strlen(CONTENT_TYPE)) == 0 &&
	       type[strlen(CONTENT_TYPE)] != '-';
}

void grpc_reword_refusal(struct transaction *transaction)
{
	struct pool *pool = &transaction->pool;
	struct message *response = &transaction->response;
	const char *reason = fields_find(&response->fields, "hutch-refusal");
	if (!reason || !is_call(&transaction->request))
		return;

	AUTO_TEXT struct text message = { 0 };
	for (const char *at = text_string(&response->body); *at && *at != '\n'; at++) {
		unsigned char byte = (unsigned char)*at;
		text_printf(&message, byte < ' ' || byte > '~' || byte == '%' ? "%%%02X" : "%c",
			    byte);
	}
	text_free(&response->body);
	response->fields = (struct fields){ 0 };
	fields_add(pool, &response->fields, "content-type", CONTENT_TYPE);
	fields_add(pool, &response->fields, "grpc-status", grpc_status(transaction->status));
	fields_add(pool, &response->fields, "grpc-message", pool_text(pool, &message));
	fields_add(pool, &response->fields, "hutch-refusal", reason);
	transaction->status = 200;
}
