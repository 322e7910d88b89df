#include "rootfs/image/challenge.h"

#include <ctype.h>
#include <strings.h>

#include "base/cursor.h"

static const char *take_word(struct pool *pool, struct cursor *cursor, const char *enders)
{
	cursor_skip_blanks(cursor);
	const unsigned char *start = cursor->at;
	while (cursor_peek(cursor) != CURSOR_END && !strchr(enders, cursor_peek(cursor)))
		cursor_next(cursor);
	const char *word = pool_copy(pool, (const char *)start, (size_t)(cursor->at - start));
	cursor_skip_blanks(cursor);
	return word;
}

/* NULL if a quote is left open. */
static const char *take_value(struct pool *pool, struct cursor *cursor)
{
	cursor_skip_blanks(cursor);
	if (!cursor_skip(cursor, "\""))
		return take_word(pool, cursor, ", \t");
	AUTO_TEXT struct text value = { 0 };
	while (!cursor_skip(cursor, "\"")) {
		cursor_skip(cursor, "\\");
		const unsigned char *byte = cursor_take(cursor, 1);
		if (!byte)
			return NULL;
		text_add(&value, (const char *)byte, 1);
	}
	return pool_text(pool, &value);
}

static const char **find_field(struct challenge *challenge, const char *name)
{
	if (strcasecmp(name, "realm") == 0)
		return &challenge->realm;
	if (strcasecmp(name, "scope") == 0)
		return &challenge->scope;
	return strcasecmp(name, "service") == 0 ? &challenge->service : NULL;
}

bool challenge_parse(struct pool *pool, const char *header, struct challenge *challenge)
{
	*challenge = (struct challenge){ 0 };
	if (strlen(header) > CHALLENGE_BYTES_MAX)
		return false;
	bool has_basic = false, is_in_bearer = false;
	for (struct cursor cursor = cursor_over(header, strlen(header)); cursor.left > 0;) {
		const char *word = take_word(pool, &cursor, "=, \t");
		if (cursor_skip(&cursor, "=")) {
			const char *value = take_value(pool, &cursor),
				   **field = find_field(challenge, word);
			if (!value || (is_in_bearer && field && *field))
				return false;
			if (is_in_bearer && field)
				*field = value;
		} else if (word[0]) {
			is_in_bearer = strcasecmp(word, "Bearer") == 0 && !challenge->realm;
			has_basic |= strcasecmp(word, "Basic") == 0;
		}
		cursor_skip(&cursor, ",");
	}
	challenge->is_bearer = challenge->realm != NULL;
	return !pool->failed && (challenge->is_bearer || has_basic);
}

bool challenge_is_token(const char *token)
{
	size_t size = 0;
	while (isgraph((unsigned char)token[size]))
		size++;
	return size > 0 && size <= CHALLENGE_TOKEN_BYTES_MAX && !token[size];
}
