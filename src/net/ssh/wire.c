#include "net/ssh/wire.h"

#include <ctype.h>

#include "base/base64.h"

#define BLANKS " \t\r\n"
#define PRIVATE_KEY_BEGIN "-----BEGIN OPENSSH PRIVATE KEY-----"

bool ssh_take(struct cursor *cursor, struct cursor *string)
{
	struct cursor rest = *cursor;
	uint32_t size;
	*string = cursor_over("", 0);
	if (!cursor_number(&rest, 4, &size) || size > rest.left)
		return false;
	*string = cursor_split(&rest, size);
	*cursor = rest;
	return true;
}

void ssh_put(struct text *out, struct cursor string)
{
	text_put_number(out, string.left, 4);
	text_add(out, (const char *)string.at, string.left);
}

void ssh_put_word(struct text *out, const char *word)
{
	ssh_put(out, cursor_over(word, strlen(word)));
}

static bool find_type(struct cursor blob, struct cursor *type)
{
	if (!ssh_take(&blob, type) || type->left == 0 || blob.left == 0)
		return false;
	for (size_t i = 0; i < type->left; i++)
		if (!isgraph(type->at[i]))
			return false;
	return true;
}

/* The layout is in OpenSSH's PROTOCOL.key. */
static bool parse_private(const char *encoded, struct text *blob)
{
	AUTO_TEXT struct text file = { 0 };
	bool is_valid = base64_decode(encoded, strcspn(encoded, "-"), &file);
	struct cursor rest = ssh_view(&file), skipped, key;
	uint32_t count;
	is_valid = is_valid && cursor_skip(&rest, "openssh-key-v1") && cursor_next(&rest) == 0 &&
		   ssh_take(&rest, &skipped) && ssh_take(&rest, &skipped) &&
		   ssh_take(&rest, &skipped) && cursor_number(&rest, 4, &count) && count == 1 &&
		   ssh_take(&rest, &key) && find_type(key, &skipped);
	if (is_valid)
		text_add(blob, (const char *)key.at, key.left);
	if (file.data)
		explicit_bzero(file.data, file.size);
	return is_valid && !blob->failed;
}

bool ssh_key_parse(const char *text, struct text *blob)
{
	text = after_prefix(text, "\xef\xbb\xbf") ?: text;
	text += strspn(text, BLANKS);
	if (after_prefix(text, PRIVATE_KEY_BEGIN))
		return parse_private(text + strlen(PRIVATE_KEY_BEGIN), blob);

	struct cursor named = cursor_over(text, strcspn(text, BLANKS)), type;
	text += named.left;
	text += strspn(text, " \t");
	return base64_decode(text, strcspn(text, BLANKS), blob) && !blob->failed &&
	       find_type(ssh_view(blob), &type) && ssh_equal(type, named);
}

const char *ssh_key_format(struct pool *pool, struct cursor blob)
{
	AUTO_TEXT struct text text = { 0 };
	struct cursor type;
	if (!find_type(blob, &type))
		return "";
	text_printf(&text, "%.*s ", (int)type.left, type.at);
	base64_encode(blob.at, blob.left, &text);
	return pool_text(pool, &text);
}
