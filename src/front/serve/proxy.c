#include "front/serve/proxy.h"

#include <stdio.h>
#include <stdlib.h>

#define BLOCK_BYTES (64 * KIB)

/* These concern one connection, or the framing, which is done anew. */
static const char *const HOP_BY_HOP[] = {
	"connection",        "keep-alive",     "proxy-connection", "te", "trailer",
	"transfer-encoding", "content-length", "expect",           NULL
};

static bool is_among(const struct field *field, const char *const *patterns)
{
	for (; *patterns; patterns++)
		if (field_is_like(field, *patterns))
			return true;
	return false;
}

struct copying {
	struct pool *pool;
	struct fields fields;
};

static enum MHD_Result copy_field(void *context, enum MHD_ValueKind kind, const char *name,
				  const char *value)
{
	(void)kind;
	struct copying *copying = context;
	if (!is_among(&(struct field){ name }, HOP_BY_HOP) && !strpbrk(name, "\r\n") &&
	    !strpbrk(value ?: "", "\r\n"))
		fields_add(copying->pool, &copying->fields, name, value ?: "");
	return MHD_YES;
}

void proxy_begin(struct request *request, struct upstream *upstream, const struct fields *own)
{
	struct pool *pool = &request->pool;
	struct copying copying = { pool };
	MHD_get_connection_values(request->connection, MHD_HEADER_KIND, copy_field, &copying);
	for (const struct field *field = own->items; field < own->items + own->count; field++) {
		fields_remove(&copying.fields, field->name);
		if (field->value)
			fields_add(pool, &copying.fields, field->name, field->value);
	}
	const char *length = request_header(request, "Content-Length");
	request->is_chunked = request_header(request, "Transfer-Encoding");
	if (request->is_chunked || length)
		fields_add(pool, &copying.fields,
			   request->is_chunked ? "Transfer-Encoding" : "Content-Length",
			   request->is_chunked ? "chunked" : length);
	fields_add(pool, &copying.fields, "Connection",
		   request_header(request, "Upgrade") ? "Upgrade" : "close");

	AUTO_TEXT struct text head = { 0 };
	text_printf(&head, "%s %s HTTP/1.1\r\n", request->method, request->target);
	for (size_t i = 0; i < copying.fields.count; i++)
		text_printf(&head, "%s: %s\r\n", copying.fields.items[i].name,
			    copying.fields.items[i].value);
	text_put(&head, "\r\n");
	request->upstream = upstream;
	request->has_stopped_sending = upstream_write(upstream, head.data, head.size) < 0;
}

int proxy_to_peer(struct request *request, const struct peer *peer, struct error *err)
{
	struct upstream *upstream =
		upstream_to_peer(&request->server->settings, peer, request_socket(request), err);
	if (!upstream)
		return err->code;
	proxy_begin(request, upstream,
		    &(struct fields){ &(struct field){ UPSTREAM_FORWARDED, "1" }, 1 });
	if (request->body.size > 0)
		proxy_send(request, request->body.data, request->body.size);
	return 0;
}

/* An upstream that has stopped reading may still have an answer. */
void proxy_send(struct request *request, const char *bytes, size_t size)
{
	char line[32];
	int line_size = request->is_chunked ? snprintf(line, sizeof(line), "%zx\r\n", size) : 0;
	request->has_stopped_sending =
		request->has_stopped_sending ||
		upstream_write(request->upstream, line, (size_t)line_size) < 0 ||
		upstream_write(request->upstream, bytes, size) < 0 ||
		upstream_write(request->upstream, "\r\n", request->is_chunked ? 2 : 0) < 0;
}

static ssize_t read_body(void *upstream, uint64_t position, char *bytes, size_t most)
{
	(void)position;
	ssize_t size = upstream_read(upstream, bytes, most);
	return size < 0 ? MHD_CONTENT_READER_END_WITH_ERROR : size ?: MHD_CONTENT_READER_END_OF_STREAM;
}

struct tunnel {
	struct upstream *upstream;
	MHD_socket fd;
	struct MHD_UpgradeResponseHandle *handle;
};

static void *run_tunnel(void *context)
{
	struct tunnel *tunnel = context;
	upstream_tunnel(tunnel->upstream, tunnel->fd);
	upstream_close(tunnel->upstream);
	MHD_upgrade_action(tunnel->handle, MHD_UPGRADE_ACTION_CLOSE);
	free(tunnel);
	return NULL;
}

/* The connection's own thread does the TLS from here on. */
static void upgrade(void *unused, struct MHD_Connection *connection, void *context,
		    const char *early, size_t early_size, MHD_socket fd,
		    struct MHD_UpgradeResponseHandle *handle)
{
	(void)unused, (void)connection;
	struct request *request = context;
	struct tunnel *tunnel = malloc(sizeof(*tunnel));
	struct upstream *upstream = request->upstream;
	request->upstream = NULL;
	upstream_write(upstream, early, early_size);
	if (tunnel)
		*tunnel = (struct tunnel){ upstream, fd, handle };
	if (tunnel && thread_start(run_tunnel, tunnel) == 0)
		return;
	free(tunnel);
	upstream_close(upstream);
	MHD_upgrade_action(handle, MHD_UPGRADE_ACTION_CLOSE);
}

/* What a sandbox says under the server's own name must not act as a page of that origin. */
static void add_fields(const struct request *request, const struct head *head)
{
	static const char *const OF_ORIGIN[] = { "access-control-*",
						 "set-cookie",
						 "content-security-policy",
						 "x-content-type-options",
						 "strict-transport-security",
						 "alt-svc",
						 NULL };
	for (size_t i = 0; i < head->fields.count; i++) {
		const struct field *field = &head->fields.items[i];
		if (!is_among(field, HOP_BY_HOP) &&
		    (request->is_of_own_origin || !is_among(field, OF_ORIGIN)))
			MHD_add_response_header(request->response, field->name, field->value);
	}
	if (request->is_of_own_origin)
		return;
	MHD_add_response_header(request->response, "Content-Security-Policy", "sandbox");
	MHD_add_response_header(request->response, "X-Content-Type-Options", "nosniff");
}

int proxy_respond(struct request *request, struct error *err)
{
	struct head head;
	if (request->is_chunked)
		proxy_send(request, "", 0);
	bool is_head = same(request->method, "HEAD");
	if (upstream_read_head(request->upstream, &request->pool, is_head, &head, err) < 0)
		return err->code;
	if (head.status == MHD_HTTP_SWITCHING_PROTOCOLS && !request_header(request, "Upgrade"))
		return fail_saying(err, -EPROTO, "The sandbox switched protocols unasked");

	const char *length = fields_find(&head.fields, "Content-Length");
	uint64_t size = head.framing == FRAMING_LENGTH ? head.length : MHD_SIZE_UNKNOWN;

	/* These state the size of a body that they lack. With MHD_SIZE_UNKNOWN, a chunk would
	 * follow. */
	if (length && (is_head || head.status == MHD_HTTP_NOT_MODIFIED))
		size = strtoull(length, NULL, 10) & INT64_MAX;
	request->status = (unsigned)head.status;
	request->response =
		head.status == MHD_HTTP_SWITCHING_PROTOCOLS
			? MHD_create_response_for_upgrade(upgrade, NULL)
			: MHD_create_response_from_callback(size, BLOCK_BYTES, read_body,
							    request->upstream, NULL);
	if (!request->response)
		return fail(err, -ENOMEM, "pass the response on");
	add_fields(request, &head);
	return 0;
}
