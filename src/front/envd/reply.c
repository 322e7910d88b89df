#include "front/envd/reply.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/fd.h"

#define ENVELOPE_ENDS_STREAM 2

/* The last row is for all others. */
static const struct failure {
	int numbers[6];
	int status;
	const char *name;
} FAILURES[] = {
	{ { EINVAL, ENOTDIR, EISDIR, ENAMETOOLONG, ELOOP, E2BIG }, 400, "invalid_argument" },
	{ { EPIPE, ENOTEMPTY }, 400, "failed_precondition" },
	{ { EKEYREJECTED }, 401, "unauthenticated" },
	{ { EACCES, EPERM, EROFS }, 403, "permission_denied" },
	{ { ENOENT, ESRCH }, 404, "not_found" },
	{ { EEXIST }, 409, "already_exists" },
	{ { EFBIG }, 413, "resource_exhausted" },
	{ { ENOSYS, ENOTSUP }, 501, "unimplemented" },
	{ { ETIMEDOUT }, 504, "deadline_exceeded" },
	{ { ENOSPC, EDQUOT }, 507, "resource_exhausted" },
	{ { 0 }, 500, "internal" },
};

static const struct failure *classify(const struct error *err)
{
	const struct failure *failure = FAILURES;
	for (; failure->numbers[0]; failure++)
		for (size_t i = 0; i < COUNT_OF(failure->numbers); i++)
			if (failure->numbers[i] == -err->code)
				return failure;
	return failure;
}

static void send_text(const struct text *text)
{
	if (text->failed || write_all(STDOUT_FILENO, text->data, text->size) < 0)
		_exit(EXIT_FAILURE);
}

static char *dump(json_t *json)
{
	char *text = json_dumps(json, JSON_COMPACT);
	json_decref(json);
	if (!text)
		_exit(EXIT_FAILURE);
	return text;
}

static void reply(int status, json_t *body)
{
	AUTO_TEXT struct text out = { 0 };
	char *text = body ? dump(body) : NULL;
	text_printf(&out, "HTTP/1.1 %d \r\n", status);
	if (text)
		text_printf(&out, "Content-Type: application/json\r\nContent-Length: %zu\r\n",
			    strlen(text));
	text_printf(&out, "\r\n%s", text ?: "");
	free(text);
	send_text(&out);
}

void reply_json(json_t *body)
{
	reply(body ? 200 : 204, body);
}

static json_t *describe(const struct error *err, bool is_connect)
{
	const struct failure *failure = classify(err);
	return json_pack("{so so si}", "code",
			 is_connect ? json_string(failure->name) : json_integer(failure->status),
			 "message", json_unicode(err->text), "errno", -err->code);
}

void reply_error(const struct error *err, bool is_connect)
{
	reply(classify(err)->status, describe(err, is_connect));
}

void reply_begin(struct request *request, const char *content_type)
{
	AUTO_TEXT struct text out = { 0 };
	text_printf(&out,
		    "HTTP/1.1 200 OK\r\nContent-Type: %s\r\nTransfer-Encoding: chunked\r\n\r\n",
		    content_type);
	send_text(&out);
	request->has_replied = true;
}

static void send_chunk(const void *bytes, size_t size)
{
	AUTO_TEXT struct text out = { 0 };
	text_printf(&out, "%zx\r\n", size);
	text_add(&out, bytes, size);
	text_put(&out, "\r\n");
	send_text(&out);
}

void reply_chunk(const void *bytes, size_t size)
{
	if (size > 0)
		send_chunk(bytes, size);
}

void reply_end(void)
{
	send_chunk("", 0);
}

static void send_envelope(struct request *request, uint8_t flags, json_t *message)
{
	if (!request->has_replied)
		reply_begin(request, REPLY_CONNECT_STREAM);
	AUTO_TEXT struct text out = { 0 };
	char *text = dump(message);
	text_put_number(&out, flags, 1);
	text_put_number(&out, strlen(text), ENVELOPE_HEAD_BYTES - 1);
	text_put(&out, text);
	free(text);
	if (out.failed)
		_exit(EXIT_FAILURE);
	send_chunk(out.data, out.size);
}

void reply_message(struct request *request, json_t *message)
{
	send_envelope(request, 0, message);
}

void reply_end_messages(struct request *request, const struct error *err)
{
	send_envelope(request, ENVELOPE_ENDS_STREAM,
		      json_pack("{so*}", "error", err ? describe(err, true) : NULL));
	reply_end();
}
