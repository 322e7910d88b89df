/* What blank.c and blank_files.c share. */
#pragma once

#include <strings.h>

#include "base/text.h"
#include "base/util.h"

#define BLANKS " \t\r\n"

struct span {
	const char *at, *end;
};

static inline struct span span_of(const char *string)
{
	return (struct span){ string, string + strlen(string) };
}

static inline size_t span_size(struct span span)
{
	return (size_t)(span.end - span.at);
}

/* The longest run from `at` that has none of `stops`. */
static inline struct span span_until(const char *at, const char *end, const char *stops)
{
	struct span span = { at, at };
	while (span.end < end && !strchr(stops, *span.end))
		span.end++;
	return span;
}

static inline const char *skip_any(const char *at, const char *end, const char *bytes)
{
	while (at < end && *at && strchr(bytes, *at))
		at++;
	return at;
}

static inline bool span_starts(struct span span, const char *word)
{
	/* Most words differ in their first letter, whatever its case. */
	if (word[0] && (span.at == span.end || (*span.at | ' ') != (word[0] | ' ')))
		return false;
	return span_size(span) >= strlen(word) && strncasecmp(span.at, word, strlen(word)) == 0;
}

static inline bool span_is(struct span span, const char *word)
{
	return span_size(span) == strlen(word) && span_starts(span, word);
}

static inline bool span_has(struct span span, const char *word)
{
	for (; span.at < span.end; span.at++)
		if (span_starts(span, word))
			return true;
	return false;
}

static inline bool span_ends(struct span span, const char *word)
{
	return span_size(span) >= strlen(word) &&
	       span_is((struct span){ span.end - strlen(word), span.end }, word);
}

static inline bool span_is_among(struct span span, const char *const *words, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (span_is(span, words[i]))
			return true;
	return false;
}

static inline bool span_has_only(struct span span, const char *bytes)
{
	return skip_any(span.at, span.end, bytes) == span.end;
}

enum reach {
	REACH_LOGINS, /* in URLs */
	REACH_TOKENS, /* only what is random, since code has such lines as token = read() */
	REACH_SETTINGS,
};

struct blanking {
	enum reach reach;
	const char *copied; /* all before it has been written or left out */
	const char *end;
	struct text *out;
	bool has_blanked;
	bool is_in_command;
	const char *program; /* that the text has arguments of; or NULL */
};

bool blanking_is_secret_key(struct span key);
bool blanking_names_secrets(struct span key);

/* Leaves it out, unless it is a switch or a reference. Spans must come in the order of the text. */
bool blanking_value(struct blanking *blanking, struct span value);

/* Finds what is secret wherever it stands: in a URL, by a token's prefix, or as in --token=X. */
void blanking_within(struct blanking *blanking, struct span text);

/* `flag` is what comes before it in a list, as in ["--api-key", "X"]. */
void blanking_member(struct blanking *blanking, struct span key, struct span flag,
		     struct span value, bool is_variable);

/* Writes the rest, and returns whether anything was left out. */
bool blanking_finish(struct blanking *blanking);
