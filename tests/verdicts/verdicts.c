/* Reads a base64 line for each connection, and prints the requests that our parser finds on it. */
#include <stdio.h>
#include <stdlib.h>

#include "base/base64.h"
#include "net/wire/body.h"

static void print_encoded(const char *bytes, size_t size, char end)
{
	AUTO_TEXT struct text text = { 0 };
	base64_encode(bytes, size, &text);
	printf("%s%c", text_string(&text), end);
}

static bool print_request(struct cursor *rest)
{
	while (cursor_skip(rest, "\r\n"))
		continue;
	AUTO_POOL struct pool pool = { 0 };
	struct head head;
	size_t size = http_block_size(*rest, &(size_t){ 0 });
	if (size == 0 || http_read_request(&pool, cursor_split(rest, size), &head))
		return false;

	AUTO_TEXT struct text content = { 0 };
	struct body body = body_begin(&head);
	struct cursor piece;
	enum body_event event;
	while ((event = body_next(&body, rest, &piece)) == BODY_DATA)
		text_add(&content, (const char *)piece.at, piece.left);
	if (event != BODY_END || (head.framing == FRAMING_CHUNKED &&
				  http_read_trailers(&pool, piece, &(struct fields){ 0 })))
		return false;

	const char *host = fields_find(&head.fields, "host") ?: "";
	printf("%s,", head.method);
	print_encoded(head.target, strlen(head.target), ',');
	print_encoded(host, strlen(host), ',');
	print_encoded(text_string(&content), content.size, ' ');
	return true;
}

int main(void)
{
	char *line = NULL;
	size_t capacity = 0;
	for (ssize_t size; (size = getline(&line, &capacity, stdin)) > 0; putchar('\n')) {
		AUTO_TEXT struct text bytes = { 0 };
		base64_decode(line, (size_t)size, &bytes);
		for (struct cursor rest = cursor_over(text_string(&bytes), bytes.size);
		     print_request(&rest);)
			continue;
	}
	free(line);
	return EXIT_SUCCESS;
}
