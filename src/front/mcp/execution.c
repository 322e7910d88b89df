#include "front/mcp/execution.h"

#include "base/base64.h"

static const struct format {
	const char *key, *type, *signature;
} FORMATS[] = {
	{ "png", "image/png", "\x89PNG\r\n\x1a\n" },
	{ "jpeg", "image/jpeg", "\xff\xd8\xff" },
};

static void put(struct execution *execution, const char *string)
{
	capture_add(&execution->text, string, strlen(string));
}

static void put_lines(struct execution *execution, const char *string)
{
	const struct text *kept = &execution->text.kept;
	if (!string[0])
		return;
	put(execution, kept->size > 0 && kept->data[kept->size - 1] != '\n' ? "\n" : "");
	put(execution, string);
	put(execution, ends_with(string, "\n") ? "" : "\n");
}

/* Returns what to say in its place. A client may fail its whole turn on bad base64. */
static const char *add_image(struct execution *execution, const struct format *format,
			     const char *base64)
{
	AUTO_TEXT struct text bytes = { 0 }, clean = { 0 };
	if (!base64_decode(base64, strlen(base64), &bytes) || bytes.failed ||
	    !after_prefix(text_string(&bytes), format->signature))
		return "[an image was left out: it is neither a PNG nor a JPEG]";
	if (json_array_size(execution->images) == EXECUTION_IMAGES_MAX ||
	    bytes.size > EXECUTION_IMAGE_BYTES_MAX - execution->image_bytes)
		return "[an image was left out: a call returns 8 at most, with 3 MiB in all]";
	base64_encode(bytes.data, bytes.size, &clean);
	execution->images = execution->images ?: json_array();
	execution->image_bytes += bytes.size;
	if (clean.failed ||
	    json_array_append_new(execution->images,
				  json_pack("{ss ss ss}", "type", "image", "mimeType", format->type,
					    "data", clean.data)) < 0)
		return "[an image was left out: there is no memory for it]";
	return "[image]";
}

static void add_result(struct execution *execution, const json_t *result)
{
	for (const struct format *format = FORMATS; format < FORMATS + COUNT_OF(FORMATS);
	     format++) {
		const char *base64 = json_text(result, format->key);
		if (base64[0]) {
			put_lines(execution, add_image(execution, format, base64));
			return;
		}
	}
	put_lines(execution, json_text(result, "text"));
}

/* A traceback ends with the name and the value in some languages. */
static void add_error(struct execution *execution, const json_t *error)
{
	const char *traceback = json_text(error, "traceback"), *value = json_text(error, "value");
	AUTO_TEXT struct text summary = { 0 };
	text_printf(&summary, "%s%s%s", json_text(error, "name"), value[0] ? ": " : "", value);
	put_lines(execution, traceback);
	if (!strstr(traceback, text_string(&summary)))
		put_lines(execution, text_string(&summary));
	execution->has_failed = true;
}

static void end_line(struct execution *execution)
{
	struct text *line = &execution->line;
	json_t *event = json_loadb(text_string(line), line->size, JSON_ALLOW_NUL, NULL);
	const json_t *text = json_object_get(event, "text");
	const char *type = json_text(event, "type");
	if (execution->is_line_too_long || line->failed)
		put_lines(execution, "[an output of over 8 MiB was left out]");
	else if (execution->is_refusal)
		put_lines(execution, json_text(event, "message"));
	else if (!event && strspn(text_string(line), " \r") < line->size)
		put_lines(execution, "[an output was left out: it is not JSON]");
	else if ((same(type, "stdout") || same(type, "stderr")) && json_is_string(text))
		capture_add(&execution->text, json_string_value(text), json_string_length(text));
	else if (same(type, "result"))
		add_result(execution, event);
	else if (same(type, "error"))
		add_error(execution, event);
	json_decref(event);
	text_free(line);
	*line = (struct text){ 0 };
	execution->is_line_too_long = false;
}

static void add_data(struct execution *execution, struct cursor data)
{
	while (data.left > 0) {
		const unsigned char *end = memchr(data.at, '\n', data.left);
		struct cursor part = cursor_split(&data, end ? (size_t)(end - data.at) : data.left);
		execution->is_line_too_long |=
			part.left > EXECUTION_EVENT_BYTES_MAX - execution->line.size;
		if (!execution->is_line_too_long)
			text_add(&execution->line, (const char *)part.at, part.left);
		if (cursor_skip(&data, "\n"))
			end_line(execution);
	}
}

static enum execution_state read_head(struct execution *execution, struct cursor *in)
{
	size_t size = http_block_size(*in, &execution->scanned);
	if (size == 0)
		return EXECUTION_AT_HEAD;
	AUTO_POOL struct pool pool = { 0 };
	struct head head = { 0 };
	if (http_read_response(&pool, cursor_split(in, size), false, &head))
		return EXECUTION_MALFORMED;
	execution->body = body_begin(&head);
	execution->has_failed = execution->is_refusal = head.status != 200;
	return EXECUTION_AT_BODY;
}

static enum execution_state read_body(struct execution *execution, struct cursor *in)
{
	struct cursor piece;
	enum body_event event;
	while ((event = body_next(&execution->body, in, &piece)) == BODY_DATA)
		add_data(execution, piece);
	if (event != BODY_END)
		return event == BODY_INCOMPLETE ? EXECUTION_AT_BODY : EXECUTION_MALFORMED;
	end_line(execution);
	return EXECUTION_COMPLETE;
}

void execution_add(struct execution *execution, const char *bytes, size_t size)
{
	struct text *unread = &execution->unread;
	if (execution->state >= EXECUTION_COMPLETE || size == 0)
		return;
	text_add(unread, bytes, size);
	struct cursor in = cursor_over(text_string(unread), unread->size);
	if (execution->state == EXECUTION_AT_HEAD)
		execution->state = read_head(execution, &in);
	if (execution->state == EXECUTION_AT_BODY)
		execution->state = read_body(execution, &in);
	if (unread->failed ||
	    (execution->state < EXECUTION_COMPLETE && in.left > HTTP_HEAD_BYTES_MAX))
		execution->state = EXECUTION_MALFORMED;
	else
		memmove(unread->data, in.at, (unread->size = in.left) + 1);
}

void execution_free(struct execution *execution)
{
	text_free(&execution->text.kept);
	text_free(&execution->unread);
	text_free(&execution->line);
	json_decref(execution->images);
}
