#include "front/envd/request.h"

#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/base64.h"
#include "base/clock.h"
#include "base/percent.h"

#define READ_BYTES (64 * KIB)
#define GZIP_WINDOW_BITS (16 + MAX_WBITS)
#define WAIT_MS_MAX 3600000

static int fill(struct request *request, struct error *err)
{
	struct text *raw = &request->raw;
	if (request->raw_at > 0)
		memmove(raw->data, raw->data + request->raw_at, raw->size -= request->raw_at);
	request->raw_at = 0;
	if (!text_reserve(raw, READ_BYTES))
		return fail(err, -ENOMEM, "read the request");
	ssize_t size = read(STDIN_FILENO, raw->data + raw->size, READ_BYTES);
	if (size <= 0)
		return fail_saying(err, -ECONNRESET, "the request is cut short");
	raw->size += (size_t)size;
	return 0;
}

static int read_head(struct request *request, struct error *err)
{
	struct text *raw = &request->raw;
	size_t scanned = 0, size;
	while (!(size = http_block_size(cursor_over(raw->data, raw->size), &scanned)))
		if (raw->size > HTTP_HEAD_BYTES_MAX ? refuse(err, "the request's head is too long")
						    : fill(request, err))
			return err->code;
	const char *fault =
		http_read_request(&request->pool, cursor_over(raw->data, size), &request->head);
	request->raw_at = size;
	return fault ? refuse(err, "bad request: %s", fault) : 0;
}

static const char *decode(struct request *request, const char *base64)
{
	AUTO_TEXT struct text text = { 0 };
	return base64 && base64_decode(base64, strlen(base64), &text)
		       ? pool_text(&request->pool, &text)
		       : NULL;
}

static const char *header(const struct request *request, const char *name)
{
	return fields_find(&request->head.fields, name) ?: "";
}

/* A signed address names its user in the query, and no header may override that. */
static const char *user_name(struct request *request)
{
	if (same(request->path, "/files"))
		return request_parameter(request, "username");
	const char *login =
		decode(request, after_prefix(header(request, "Authorization"), "Basic "));
	return login ? pool_copy(&request->pool, login, strcspn(login, ":")) : NULL;
}

int request_open(struct request *request, struct error *err)
{
	if (read_head(request, err) < 0)
		return err->code;
	const char *target = request->head.target, *coding = header(request, "Content-Encoding");
	request->query = target + strcspn(target, "?");
	request->path = pool_copy(&request->pool, target, (size_t)(request->query - target));
	request->body = body_begin(&request->head);
	request->timeout_ms =
		strtoull(header(request, "Connect-Timeout-Ms"), NULL, 10) % (UINT64_C(1) << 62);
	request->keepalive_ms =
		min_u64(strtoull(header(request, "Keepalive-Ping-Interval"), NULL, 10),
			WAIT_MS_MAX) *
		1000;
	request->env = json_loads(decode(request, header(request, "Hutch-Env")) ?: "", 0, NULL);

	request->is_gzip = strcasecmp(coding, "gzip") == 0;
	if (request->is_gzip && inflateInit2(&request->gzip, GZIP_WINDOW_BITS) != Z_OK)
		return fail(err, -ENOMEM, "read the request");
	if (!request->is_gzip && coding[0] && strcasecmp(coding, "identity") != 0)
		return refuse(err, "the encoding '%.32s' is not supported. Use gzip or none",
			      coding);
	return user_find(&request->pool, user_name(request), &request->user, err);
}

const char *request_parameter(struct request *request, const char *name)
{
	for (const char *at = request->query; *at++; at += strcspn(at, "&")) {
		const char *value = after_prefix(at, name);
		if (!value || *value++ != '=')
			continue;
		AUTO_TEXT struct text spaced = { 0 }, decoded = { 0 };
		text_put_replacing(&spaced, pool_copy(&request->pool, value, strcspn(value, "&")),
				   "+", " ", SIZE_MAX);
		percent_decode(text_string(&spaced), spaced.size, &decoded);
		return strlen(text_string(&decoded)) == decoded.size
			       ? pool_text(&request->pool, &decoded)
			       : NULL;
	}
	return NULL;
}

/* The piece lasts until the next call. Returns 1, or 0 at the end. */
static int next_piece(struct request *request, struct cursor *piece, struct error *err)
{
	while (!request->is_at_end) {
		struct cursor in = cursor_over(request->raw.data + request->raw_at,
					       request->raw.size - request->raw_at);
		enum body_event event = body_next(&request->body, &in, piece);
		request->raw_at = request->raw.size - in.left;
		if (event == BODY_DATA)
			return 1;
		if (event == BODY_MALFORMED)
			return refuse(err, "the request's chunks are malformed");
		request->is_at_end = event == BODY_END;
		if (!request->is_at_end && fill(request, err) < 0)
			return err->code;
	}
	return 0;
}

static int inflate_some(struct request *request, struct text *out, struct error *err)
{
	z_stream *gzip = &request->gzip;
	for (;;) {
		if (request->gzip_status == Z_STREAM_END && gzip->avail_in > 0)
			request->gzip_status = inflateReset(gzip);
		if (request->gzip_status != Z_STREAM_END && text_reserve(out, READ_BYTES)) {
			gzip->next_out = (Bytef *)out->data + out->size;
			gzip->avail_out = READ_BYTES;
			int status = request->gzip_status = inflate(gzip, Z_NO_FLUSH);
			out->size += READ_BYTES - gzip->avail_out;
			if (status != Z_OK && status != Z_STREAM_END && status != Z_BUF_ERROR)
				return refuse(err, "the body is not valid gzip");
		}
		if (gzip->next_out && gzip->avail_out < READ_BYTES) {
			gzip->avail_out = READ_BYTES;
			return 1;
		}
		if (out->failed)
			return 1;
		if (gzip->avail_in > 0)
			continue;
		struct cursor piece;
		int status = next_piece(request, &piece, err);
		if (status == 0 && request->gzip_status != Z_STREAM_END)
			return refuse(err, "the body's gzip stream is cut short");
		if (status <= 0)
			return status;
		gzip->next_in = (Bytef *)piece.at;
		gzip->avail_in = (uInt)piece.left;
	}
}

int request_read(struct request *request, struct text *out, struct error *err)
{
	struct cursor piece = { 0 };
	int status = request->is_gzip ? inflate_some(request, out, err)
				      : next_piece(request, &piece, err);
	if (status > 0 && !request->is_gzip)
		text_add(out, (const char *)piece.at, piece.left);
	return out->failed ? fail(err, -ENOMEM, "read the request") : status;
}

static int refuse_large(struct error *err)
{
	return fail_saying(err, -EFBIG, "a message may have at most %d MiB",
			   (int)(REQUEST_JSON_BYTES_MAX / MIB));
}

static int parse(const char *bytes, size_t size, json_t **message, struct error *err)
{
	json_error_t why = { .text = "it is not an object" };
	*message = size > 0 ? json_loadb(bytes, size, 0, &why) : json_object();
	return json_is_object(*message)
		       ? 0
		       : refuse(err, "bad JSON: %s", *message ? "it is not an object" : why.text);
}

int request_read_json(struct request *request, json_t **message, struct error *err)
{
	AUTO_TEXT struct text body = { 0 };
	int status;
	while ((status = request_read(request, &body, err)) > 0)
		if (body.size > REQUEST_JSON_BYTES_MAX)
			return refuse_large(err);
	return status ?: parse(body.data, body.size, message, err);
}

int request_read_message(struct request *request, json_t **message, struct error *err)
{
	struct text *unread = &request->unread;
	for (;;) {
		size_t size = 0;
		for (size_t i = 1; unread->size >= ENVELOPE_HEAD_BYTES && i < ENVELOPE_HEAD_BYTES;
		     i++)
			size = size << 8 | (uint8_t)unread->data[i];
		if (size > REQUEST_JSON_BYTES_MAX)
			return refuse_large(err);
		if (unread->size >= ENVELOPE_HEAD_BYTES + size) {
			if (unread->data[0] != 0)
				return fail_saying(err, -ENOSYS,
						   "compressed messages are not supported");
			int status = parse(unread->data + ENVELOPE_HEAD_BYTES, size, message, err);
			unread->size -= ENVELOPE_HEAD_BYTES + size;
			memmove(unread->data, unread->data + ENVELOPE_HEAD_BYTES + size,
				unread->size);
			return status ?: 1;
		}
		int status = request_read(request, unread, err);
		if (status == 0 && unread->size > 0)
			return refuse(err, "a message is cut short");
		if (status <= 0)
			return status;
	}
}

int request_wait(const struct request *request, int fd, uint64_t deadline_ms)
{
	uint64_t keepalive_at_ms = clock_now_ms() + (request->keepalive_ms ?: UINT64_MAX / 2);
	for (;;) {
		uint64_t now_ms = clock_now_ms();
		if (deadline_ms > 0 && now_ms >= deadline_ms)
			return -ETIMEDOUT;
		if (now_ms >= keepalive_at_ms)
			return 0;
		uint64_t wait_ms = min_u64(deadline_ms ?: UINT64_MAX, keepalive_at_ms) - now_ms;
		struct pollfd polls[] = { { STDIN_FILENO, POLLIN }, { fd, POLLIN } };
		if (poll(polls, COUNT_OF(polls), (int)min_u64(wait_ms, WAIT_MS_MAX)) < 0 &&
		    errno != EINTR)
			return -errno;
		char rest[64];
		if (polls[0].revents && read(STDIN_FILENO, rest, sizeof(rest)) <= 0)
			return -ECONNRESET;
		if (polls[1].revents)
			return 1;
	}
}
