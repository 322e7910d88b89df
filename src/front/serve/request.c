#include "front/serve/request.h"

#include <stdlib.h>

#include "base/console.h"

const char *request_header(const struct request *request, const char *name)
{
	return MHD_lookup_connection_value(request->connection, MHD_HEADER_KIND, name);
}

const char *request_bearer(const struct request *request)
{
	return after_prefix(request_header(request, "Authorization") ?: "", "Bearer ");
}

const char *request_parameter(const struct request *request, const char *name)
{
	return MHD_lookup_connection_value(request->connection, MHD_GET_ARGUMENT_KIND, name);
}

int request_socket(const struct request *request)
{
	return MHD_get_connection_info(request->connection, MHD_CONNECTION_INFO_CONNECTION_FD)
		->connect_fd;
}

const struct peer *request_peer_for(const struct request *request, const char *id)
{
	return request_header(request, UPSTREAM_FORWARDED)
		       ? NULL
		       : settings_find_peer(&request->server->settings, id_node(id) ?: "");
}

void request_answer_text(struct request *request, unsigned status, const char *type,
			 const char *text)
{
	request->status = status;
	request->response =
		MHD_create_response_from_buffer(strlen(text), (void *)text, MHD_RESPMEM_MUST_COPY);
	if (request->response && type)
		MHD_add_response_header(request->response, "Content-Type", type);
}

void request_answer(struct request *request, unsigned status, json_t *body)
{
	char *text = json_dumps(body, JSON_COMPACT);
	json_decref(body);
	request_answer_text(request, body && !text ? 500 : status, text ? "application/json" : NULL,
			    text ?: "");
	free(text);
}

static unsigned status_of(const struct error *err)
{
	static const struct {
		int number;
		unsigned status;
	} STATUSES[] = {
		{ EINVAL, 400 },   { EKEYREJECTED, 401 }, { EACCES, 403 }, { ESRCH, 404 },
		{ EALREADY, 409 }, { EFBIG, 413 },        { EDQUOT, 429 }, { ENOSYS, 501 },
		{ EPROTO, 502 },   { EHOSTUNREACH, 503 },
	};
	for (size_t i = 0; i < COUNT_OF(STATUSES); i++)
		if (STATUSES[i].number == -err->code)
			return STATUSES[i].status;
	return 500;
}

json_t *error_as_json(const struct error *err)
{
	return json_pack("{si so}", "code", status_of(err), "message", json_printable(err->text));
}

void request_fail(struct request *request, const struct error *err)
{
	if (status_of(err) == 500)
		console_say(err->text);
	request_answer(request, status_of(err), error_as_json(err));
}
