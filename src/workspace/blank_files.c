/* Finds the keys and values in INI, JSON, YAML, TOML and XML, valid or not, for blank.c to judge.
 */
#include "workspace/blank.h"
#include "workspace/blanking.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

/* What lies between the quote at `at` and its mate on that line. */
static struct span quoted(const char *at, const char *end)
{
	struct span inside = { at + 1, at + 1 };
	while (inside.end < end && *inside.end != *at && *inside.end != '\n')
		inside.end += *inside.end == '\\' && *at == '"' && inside.end + 1 < end ? 2 : 1;
	return inside;
}

static struct span trimmed(struct span span)
{
	while (span.end > span.at && strchr(BLANKS, span.end[-1]))
		span.end--;
	return span;
}

/* The name that `text` ends with, as in TOML's "{ token =". */
static struct span last_name(struct span text)
{
	struct span name = trimmed(text);
	for (name.at = name.end; name.at > text.at && !strchr(BLANKS "{[,", name.at[-1]);)
		name.at--;
	return name;
}

/* JSON, or one of TOML's inline values. `key` is that of the whole. */
static void blank_json(struct blanking *blanking, struct span text, struct span key,
		       unsigned secret_depth)
{
	struct span flag = { text.at, text.at };
	const char *unquoted = text.at, *name = text.at;
	char last = '[';
	for (const char *at = text.at; at < text.end; at++) {
		bool opens = *at == '"' || (*at == '\'' && strchr("=:[{,", last));
		last = (char)(strchr(BLANKS, *at) ? last : *at);
		if (*at == '{') {
			secret_depth += secret_depth > 0 || blanking_names_secrets(key);
		} else if (*at == '}') {
			secret_depth -= secret_depth > 0;
		} else if (*at == '=' || *at == ':') {
			struct span bare = last_name((struct span){ name, at });
			key = bare.at < bare.end ? bare : key;
			name = at + 1;
		}
		if (!opens)
			continue;

		blanking_within(blanking, (struct span){ unquoted, at });
		struct span string = quoted(at, text.end);
		at = string.end - (string.end == text.end);
		name = unquoted = at + 1;
		const char *next = skip_any(at + 1, text.end, BLANKS);
		bool is_key = next < text.end && (*next == ':' || *next == '=');
		if (is_key)
			blanking_within(blanking, key = string);
		else
			blanking_member(blanking, key, flag, string, secret_depth > 0);
		flag = is_key ? (struct span){ at, at } : string;
	}
	blanking_within(blanking, (struct span){ unquoted, text.end });
}

/* Maven has <password>X</password> and <name>Token</name><value>X</value>, and NuGet <add
 * key="Password" value="X"/>. */
static void blank_xml(struct blanking *blanking, struct span text)
{
	bool follows_secret_name = false;
	for (const char *at = text.at; at < text.end;) {
		struct span tag = span_until(at + 1, text.end, ">"),
			    key = span_until(tag.at, tag.end, " \t\r\n");
		struct span content = span_until(tag.end + (tag.end < text.end), text.end, "<");
		bool is_secret = (!span_starts(key, "/") && blanking_is_secret_key(key)) ||
				 (follows_secret_name && span_is(key, "value")),
		     has_secret = false;
		if (!span_starts(key, "/"))
			follows_secret_name =
				span_is(key, "name") && blanking_is_secret_key(content);
		for (at = span_until(tag.at, tag.end, "\"").end; at < tag.end;) {
			struct span value = quoted(at, tag.end);
			if (has_secret)
				blanking_value(blanking, value);
			blanking_within(blanking, value);
			has_secret = blanking_is_secret_key(value) && !span_has(value, "/");
			at = span_until(value.end + (value.end < tag.end), tag.end, "\"").end;
		}
		if (is_secret && skip_any(content.at, content.end, " \t\r\n") < content.end)
			blanking_value(blanking, content);
		blanking_within(blanking, content);
		at = content.end;
	}
}

/* A string or a list in TOML, or a value with a backslash at its end, goes on below. So does one
 * that is indented there, unless that is a key. */
static struct span with_more_lines(struct span value, size_t indent, const char *end)
{
	if (span_starts(value, "\"\"\"") || span_starts(value, "'''")) {
		const char *inside = value.at + strlen("'''");
		return (struct span){ inside, memmem(inside, (size_t)(end - inside), value.at,
						     strlen("'''"))
						      ?: end };
	}
	if (span_starts(value, "\"") || span_starts(value, "'"))
		return quoted(value.at, value.end);
	bool is_below = span_has_only(value, "|>+-");
	for (;;) {
		const char *at = skip_any(value.end, end, BLANKS), *start = at;
		while (start > value.end && strchr(" \t", start[-1]))
			start--;
		struct span line = trimmed(span_until(at, end, "\r\n"));
		bool is_key = span_has(line, ": ") || span_ends(line, ":") ||
			      skip_any(span_until(at, line.end, "=").end, line.end, "=") < line.end;
		if (at == end || !(span_ends(value, "\\") ||
				   (is_below && (size_t)(at - start) > indent && !is_key)))
			return value;
		value.end = line.end;
	}
}

/* What follows the bracket that closes the one at `at`; or NULL. */
static const char *after_bracket(const char *at, const char *end)
{
	for (size_t depth = 0; at < end; at += at < end) {
		if (*at == '"' || *at == '\'')
			at = quoted(at, end).end;
		else if (*at == '[' || *at == '{')
			depth++;
		else if ((*at == ']' || *at == '}') && --depth == 0)
			return at + 1;
	}
	return NULL;
}

/* KEY=VALUE, KEY: VALUE, or "KEY" VALUE. Comments count too: they often hold an old token. Returns
 * where the value ends. */
static const char *blank_line(struct blanking *blanking, struct span line, bool is_variable,
			      bool *has_open_bracket)
{
	size_t indent = (size_t)(skip_any(line.at, line.end, " \t") - line.at);
	line.at = skip_any(line.at, line.end, " \t#;-");
	struct span key = span_until(line.at, line.end, " \t="),
		    first = span_until(key.at, key.end, ":");

	/* INI allows "password:X", but npm's keys have colons too. */
	if (blanking_is_secret_key(first) && !span_has(first, "/") && !span_starts(first, "@") &&
	    !span_starts(first, "\""))
		key = first;
	struct span value =
		trimmed((struct span){ skip_any(key.end, line.end, " \t=:"), line.end });
	while (key.end > key.at && strchr(":\"'", key.end[-1]))
		key.end--;

	/* In a list of URLs, one to a line, a "=" is a part of the URL. */
	blanking_within(blanking, span_has(key, "://") ? span_until(key.at, line.end, " \t") : key);
	is_variable |= span_starts(key, "env.");
	if (span_starts(value, "{") || span_starts(value, "[")) {
		const char *end = *has_open_bracket ? NULL : after_bracket(value.at, blanking->end);
		*has_open_bracket = !end; /* or each later one might be read to the end too */
		value.end = end && end > line.end ? end : line.end;
		blank_json(blanking, value, key, is_variable);
		return value.end;
	}
	if (blanking_is_secret_key(key) || (is_variable && value.at < value.end))
		value = with_more_lines(value, indent, blanking->end);
	else if (span_starts(value, "\"") || span_starts(value, "'"))
		value = quoted(value.at, value.end);
	blanking_member(blanking, key, (struct span){ key.at, key.at }, value, is_variable);
	if (value.end > line.end)
		return value.end;
	blanking_within(blanking, (struct span){ value.end, line.end });
	return line.end;
}

static void blank_lines(struct blanking *blanking, struct span text)
{
	bool is_in_secret_section = false, has_open_bracket = false;
	for (const char *at = text.at; at < text.end;) {
		struct span line = span_until(at, text.end, "\r\n");
		struct span header = span_until(skip_any(at, line.end, " \t"), line.end, "]");
		bool opens = span_starts(header, "[");
		if (opens)
			is_in_secret_section = span_ends(header, "env") ||
					       span_ends(header, "headers") ||
					       span_has(header, "[env.");
		at = blank_line(blanking, line, is_in_secret_section && !opens, &has_open_bracket);
		at += at < text.end && strchr("\r\n", *at);
	}
}

bool blank_settings(const char *text, size_t size, struct text *out)
{
	struct blanking blanking = { REACH_SETTINGS, text, text + size, out };
	struct span all = { text, text + size };
	all.at += span_starts(all, BYTE_ORDER_MARK) ? strlen(BYTE_ORDER_MARK) : 0;
	all.at = skip_any(all.at, all.end, " \t\r\n");
	if (span_starts(all, "{") || span_starts(all, "// ") || span_starts(all, "/*"))
		blank_json(&blanking, all, (struct span){ all.at, all.at }, 0);
	else if (span_starts(all, "<"))
		blank_xml(&blanking, all);
	else
		blank_lines(&blanking, all);
	return blanking_finish(&blanking);
}
