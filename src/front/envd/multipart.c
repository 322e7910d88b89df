#include "front/envd/multipart.h"

#define DISPOSITION "\r\nContent-Disposition:"

/* A header's parameter. Clients differ on backslashes, so only \\ and \" are escapes. */
static const char *parameter(struct pool *pool, const char *header, const char *wanted)
{
	for (const char *at = header; *(at += strcspn(at, ";\r")) == ';';) {
		const char *name = at + 1 + strspn(at + 1, " \t");
		at = name + strcspn(name, "=;\r");
		if (*at != '=')
			continue;
		bool is_wanted = (size_t)(at - name) == strlen(wanted) &&
				 strncasecmp(name, wanted, strlen(wanted)) == 0;
		bool is_quoted = *++at == '"';
		AUTO_TEXT struct text value = { 0 };
		for (at += is_quoted; *at && !strchr(is_quoted ? "\"\r" : "; \r", *at); at++) {
			at += is_quoted && *at == '\\' && (at[1] == '\\' || at[1] == '"');
			text_add(&value, at, 1);
		}
		if (is_wanted)
			return pool_text(pool, &value);
	}
	return NULL;
}

bool multipart_begin(struct pool *pool, const char *content_type, struct multipart *multipart)
{
	const char *boundary = parameter(pool, content_type, "boundary") ?: "";
	*multipart = (struct multipart){ pool_printf(pool, "\r\n--%s", boundary) };
	return boundary[0] && strlen(boundary) <= MULTIPART_BOUNDARY_BYTES_MAX && !pool->failed;
}

static enum multipart_event read_head(struct pool *pool, struct multipart *multipart,
				      struct cursor *in)
{
	if (in->left < 2)
		return MULTIPART_INCOMPLETE;
	if (memcmp(in->at, "--", 2) == 0)
		return MULTIPART_END;
	const unsigned char *end =
		memmem(in->at, min_u64(in->left, MULTIPART_HEAD_BYTES_MAX), "\r\n\r\n", 4);
	if (memcmp(in->at, "\r\n", 2) != 0 || (!end && in->left >= MULTIPART_HEAD_BYTES_MAX))
		return MULTIPART_MALFORMED;
	if (!end)
		return MULTIPART_INCOMPLETE;
	size_t size = (size_t)(end - in->at);
	const char *head = pool_copy(pool, (const char *)cursor_take(in, size + 4), size);
	if (strlen(head) != size)
		return MULTIPART_MALFORMED;
	const char *disposition = strcasestr(head, DISPOSITION);
	disposition = disposition ? disposition + strlen(DISPOSITION) : "";
	multipart->name = parameter(pool, disposition, "name");
	multipart->filename = parameter(pool, disposition, "filename");
	multipart->at = MULTIPART_AT_DATA;
	return MULTIPART_PART;
}

enum multipart_event multipart_next(struct pool *pool, struct multipart *multipart,
				    struct cursor *in, struct cursor *piece)
{
	if (multipart->at == MULTIPART_AT_DELIMITER_END)
		return read_head(pool, multipart, in);

	/* The first needs no line before it, and what does come before it is no part's. */
	bool is_first = multipart->at == MULTIPART_AT_START;
	const char *delimiter = multipart->delimiter + (is_first ? 2 : 0);
	size_t size = strlen(delimiter);
	if (in->left < size)
		return MULTIPART_INCOMPLETE;
	const unsigned char *found = memmem(in->at, in->left, delimiter, size);
	size_t before = found ? (size_t)(found - in->at) : in->left - size + 1;
	*piece = cursor_over(cursor_take(in, before), before);
	if (before > 0 && !is_first)
		return MULTIPART_DATA;
	if (!found)
		return MULTIPART_INCOMPLETE;
	cursor_take(in, size);
	multipart->at = MULTIPART_AT_DELIMITER_END;
	return read_head(pool, multipart, in);
}
