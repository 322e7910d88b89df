#include "net/wire/http.h"

#include <ctype.h>
#include <stdlib.h>
#include <strings.h>

#define BLANKS " \t"
#define NO_MEMORY "there is no memory to read it"

static const char *const ROUTING_FIELDS[] = { "host", "content-length", "transfer-encoding" };

bool http_is_token_byte(int byte)
{
	return byte > 0 && byte < 0x7f && (isalnum(byte) || strchr("!#$%&'*+-.^_`|~", byte));
}

bool http_is_method(const char *text)
{
	size_t size = strspn(text, "ABCDEFGHIJKLMNOPQRSTUVWXYZ-_");
	return size > 0 && size <= HTTP_METHOD_BYTES_MAX && text[size] == '\0';
}

size_t http_block_size(struct cursor bytes, size_t *scanned)
{
	const unsigned char *start = bytes.at, *end;
	cursor_take(&bytes, *scanned);
	while (bytes.left > 0 && (end = memchr(bytes.at, '\n', bytes.left))) {
		bool is_empty = end == bytes.at || (end == bytes.at + 1 && *bytes.at == '\r');
		cursor_take(&bytes, (size_t)(end - bytes.at) + 1);
		*scanned = is_empty ? 0 : (size_t)(bytes.at - start);
		if (is_empty)
			return (size_t)(bytes.at - start);
	}
	return 0;
}

/* Copies the block, with a newline alone between lines. Only a server may leave out the CR. */
static const char *copy_lines(struct pool *pool, struct cursor block, bool is_strict, char **lines)
{
	if (block.left > HTTP_HEAD_BYTES_MAX)
		return "the head is too large";
	char *at = *lines = pool_alloc(pool, block.left + 1);
	if (!at)
		return NO_MEMORY;
	for (int byte; (byte = cursor_next(&block)) != CURSOR_END; *at++ = (char)byte) {
		if (byte == '\r' && cursor_peek(&block) == '\n')
			byte = cursor_next(&block);
		else if (byte == '\n' ? is_strict : (byte < ' ' && byte != '\t') || byte == 0x7f)
			return "it has a control character, or a line that doesn't end in CRLF";
	}
	return NULL;
}

static const char *read_fields(struct pool *pool, char *lines, struct fields *fields)
{
	*fields = (struct fields){ 0 };
	for (char *line; (line = strsep(&lines, "\n")) && line[0];) {
		char *colon = line;
		while (http_is_token_byte((unsigned char)*colon))
			colon++;
		if (colon == line || *colon != ':')
			return "a header is folded, or has no proper name";
		if (fields->count == HTTP_FIELDS_MAX)
			return "it has too many headers";
		*colon++ = '\0';
		char *value = colon + strspn(colon, BLANKS), *end = value + strlen(value);
		while (end > value && strchr(BLANKS, end[-1]))
			*--end = '\0';
		fields_add(pool, fields, line, value);
	}
	return pool->failed ? NO_MEMORY : NULL;
}

/* Those that say where a message goes and where it ends must each stand once, and plainly. */
static const char *check_routing(const struct fields *fields, size_t most)
{
	for (size_t i = 0; i < COUNT_OF(ROUTING_FIELDS); i++) {
		size_t count = 0;
		for (size_t j = 0; j < fields->count; j++)
			if (field_is_like(&fields->items[j], ROUTING_FIELDS[i]))
				count += strchr(fields->items[j].name, '_') ? 2 : 1;
		if (count > most || fields_list(fields, "connection", ROUTING_FIELDS[i]))
			return "Host, Content-Length or Transfer-Encoding is repeated or misplaced";
	}
	return NULL;
}

static const char *read_framing(struct head *head, enum framing otherwise)
{
	const char *coding = fields_find(&head->fields, "transfer-encoding");
	const char *length = fields_find(&head->fields, "content-length");
	size_t digits = length ? strspn(length, "0123456789") : 0;
	if (coding && length)
		return "it has both Content-Length and Transfer-Encoding";
	if (coding && (strcasecmp(coding, "chunked") != 0 || head->minor_version == 0))
		return "its Transfer-Encoding is not HTTP/1.1's plain 'chunked'";
	if (length && (digits == 0 || digits > HTTP_LENGTH_DIGITS_MAX || length[digits] != '\0'))
		return "its Content-Length is not a plain number";
	head->framing = length ? FRAMING_LENGTH : otherwise;
	if (coding)
		head->framing = FRAMING_CHUNKED;
	head->length = length ? strtoull(length, NULL, 10) : 0;
	return check_routing(&head->fields, 1);
}

static bool read_version(const char *text, struct head *head)
{
	head->minor_version = text && same(text, "HTTP/1.1");
	return head->minor_version == 1 || (text && same(text, "HTTP/1.0"));
}

static bool is_target(const char *text)
{
	return text && text[0] && !strpbrk(text, "\t#");
}

const char *http_read_request(struct pool *pool, struct cursor block, struct head *head)
{
	*head = (struct head){ 0 };
	char *lines;
	const char *problem = copy_lines(pool, block, true, &lines);
	if (problem)
		return problem;
	char *line = strsep(&lines, "\n");
	head->method = strsep(&line, " ");
	head->target = strsep(&line, " ");
	if (!http_is_method(head->method) || !is_target(head->target) || !read_version(line, head))
		return "its first line is not METHOD TARGET HTTP/1.1";
	if ((problem = read_fields(pool, lines, &head->fields)))
		return problem;
	if (head->minor_version == 1 && !fields_find(&head->fields, "host"))
		return "it has no Host header";
	return read_framing(head, FRAMING_LENGTH);
}

/* Some servers repeat their length, or list their coding in Connection. Neither is ambiguous. */
static void tidy_response(struct pool *pool, struct fields *fields)
{
	const char *length = fields_find(fields, "content-length");
	size_t kept = 0, length_count = 0;
	for (size_t i = 0; i < fields->count; i++) {
		struct field field = fields->items[i];
		if (strcasecmp(field.name, "content-length") != 0 || !same(field.value, length) ||
		    length_count++ == 0)
			fields->items[kept++] = field;
	}
	fields->count = kept;
	if (!fields_list(fields, "connection", "transfer-encoding"))
		return;
	bool closes = fields_list(fields, "connection", "close");
	fields_remove(fields, "connection");
	fields_add(pool, fields, "Connection", closes ? "close" : "keep-alive");
}

const char *http_read_response(struct pool *pool, struct cursor block, bool answers_head,
			       struct head *head)
{
	*head = (struct head){ 0 };
	char *lines;
	const char *problem = copy_lines(pool, block, false, &lines);
	if (problem)
		return problem;
	char *line = strsep(&lines, "\n");
	const char *version = strsep(&line, " "), *status = strsep(&line, " ");
	if (!read_version(version, head) || !status || strlen(status) != 3 ||
	    strspn(status, "0123456789") != 3 || status[0] == '0')
		return "its first line is not HTTP/1.1 STATUS";
	head->status = (int)strtol(status, NULL, 10);
	head->phrase = line ? line : "";
	if ((problem = read_fields(pool, lines, &head->fields)))
		return problem;
	if (answers_head || head->status < 200 || head->status == 204 || head->status == 304)
		return NULL;
	tidy_response(pool, &head->fields);
	return read_framing(head, FRAMING_UNTIL_CLOSE);
}

const char *http_read_trailers(struct pool *pool, struct cursor block, struct fields *fields)
{
	char *lines;
	const char *problem = copy_lines(pool, block, true, &lines);
	if (problem || (problem = read_fields(pool, lines, fields)))
		return problem;
	return check_routing(fields, 0);
}

void http_write_fields(const struct fields *fields, struct text *out)
{
	for (size_t i = 0; i < fields->count; i++) {
		text_put(out, fields->items[i].name);
		text_put(out, ": ");
		text_put(out, fields->items[i].value);
		text_put(out, "\r\n");
	}
	text_put(out, "\r\n");
}

void http_write_request(const struct head *head, struct text *out)
{
	text_printf(out, "%s %s HTTP/1.%d\r\n", head->method, head->target, head->minor_version);
	http_write_fields(&head->fields, out);
}

void http_write_response(const struct head *head, struct text *out)
{
	text_printf(out, "HTTP/1.%d %d %s\r\n", head->minor_version, head->status, head->phrase);
	http_write_fields(&head->fields, out);
}

const char *fields_find(const struct fields *fields, const char *name)
{
	for (size_t i = 0; i < fields->count; i++)
		if (strcasecmp(fields->items[i].name, name) == 0)
			return fields->items[i].value;
	return NULL;
}

void fields_remove(struct fields *fields, const char *name)
{
	size_t kept = 0;
	for (size_t i = 0; i < fields->count; i++)
		if (!field_is_like(&fields->items[i], name))
			fields->items[kept++] = fields->items[i];
	fields->count = kept;
}

void fields_add(struct pool *pool, struct fields *fields, const char *name, const char *value)
{
	struct field *items = pool_grow(pool, fields->items, fields->count, sizeof(*items));
	if (!items)
		return;
	items[fields->count++] = (struct field){ name, value };
	fields->items = items;
}

bool fields_list(const struct fields *fields, const char *name, const char *token)
{
	for (size_t i = 0; i < fields->count; i++) {
		const char *at =
			strcasecmp(fields->items[i].name, name) ? "" : fields->items[i].value;
		for (size_t size; *(at += strspn(at, "," BLANKS)); at += size)
			if ((size = strcspn(at, "," BLANKS)) == strlen(token) &&
			    strncasecmp(at, token, size) == 0)
				return true;
	}
	return false;
}

bool field_is_like(const struct field *field, const char *pattern)
{
	const char *at = field->name;
	for (; *at && *pattern != '*'; at++, pattern++)
		if ((*at == '_' ? '-' : tolower((unsigned char)*at)) != *pattern)
			return false;
	return *pattern == '\0' || *pattern == '*';
}
