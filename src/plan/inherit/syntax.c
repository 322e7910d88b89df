#include "plan/inherit/syntax.h"

#include <stdlib.h>

#define BARE_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-"
#define SPACE " \t\r\n"

enum settings_format settings_format_of(const char *path)
{
	if (ends_with(path, ".json") || ends_with(path, ".jsonc"))
		return SETTINGS_JSON;
	return ends_with(path, ".toml") ? SETTINGS_TOML : SETTINGS_NONE;
}

/* Turns comments and trailing commas into spaces. */
static void make_strict(char *at)
{
	for (char *comma = NULL; *at; at++) {
		if (at[0] == '/' && (at[1] == '/' || at[1] == '*')) {
			const char *close = at[1] == '*' ? strstr(at + 2, "*/") : NULL;
			for (const char *end = close ? close + 2 : strchrnul(at, '\n'); at < end;
			     at++)
				*at = *at == '\n' ? '\n' : ' ';
			at--;
		} else if (!strchr(SPACE, *at)) {
			if (comma && strchr("]}", *at))
				*comma = ' ';
			comma = *at == ',' ? at : NULL;
			if (*at != '"')
				continue;
			for (at++; *at != '"'; at += at[0] == '\\' && at[1] ? 2 : 1)
				if (!*at)
					return;
		}
	}
}

static json_t *parse_json(const char *text, int *line)
{
	AUTO_TEXT struct text strict = { 0 };
	json_error_t error = { .line = 1 };
	text_put(&strict, text[strspn(text, SPACE)] ? text : "{}");
	if (strict.failed)
		return NULL;
	make_strict(strict.data);
	json_t *value = json_loads(strict.data, 0, &error);
	*line = error.line > 0 ? error.line : 1;
	if (json_is_object(value))
		return value;
	json_decref(value);
	return NULL;
}

/* The functions for TOML move `*at` past what they have read. */

static bool take(const char **at, const char *word)
{
	*at += strspn(*at, " \t");
	const char *rest = after_prefix(*at, word);
	*at = rest ?: *at;
	return rest;
}

static void skip_blank_lines(const char **at)
{
	while (*(*at += strspn(*at, SPACE)) == '#')
		*at = strchrnul(*at, '\n');
}

/* Adds what follows a backslash, as JSON spells it. */
static void add_escape(const char **at, struct text *json)
{
	char letter = **at;
	size_t digits = letter == 'U' ? 8 : 2 * (size_t)(letter == 'x');
	if (!letter || strchr(SPACE, letter)) {
		*at += strspn(*at, SPACE);
	} else if (digits > 0 && strspn(*at + 1, "0123456789abcdefABCDEF") >= digits) {
		char hex[9] = { 0 };
		unsigned long code = strtoul(memcpy(hex, *at + 1, digits), NULL, 16);
		if (code > 0xffff)
			text_printf(json, "\\u%04lx", 0xd7c0 + (code >> 10));
		text_printf(json, "\\u%04lx", code > 0xffff ? 0xdc00 + (code & 0x3ff) : code);
		*at += 1 + digits;
	} else {
		text_put(json, letter == 'e' ? "\\u001b" : (char[]){ '\\', letter, 0 });
		++*at;
	}
}

static json_t *read_string(const char **at)
{
	AUTO_TEXT struct text json = { 0 };
	const char quote[] = { **at, 0 }, triple[] = { **at, **at, **at, 0 };
	const char *close = after_prefix(*at, triple) ? triple : quote;
	*at += strlen(close);
	if (close == triple)
		*at = after_prefix(*at, "\r\n") ?: after_prefix(*at, "\n") ?: *at;
	text_put(&json, "\"");
	while (!after_prefix(*at, close) || (close == triple && (*at)[3] == quote[0])) {
		unsigned char byte = (unsigned char)**at;
		if (!byte || (byte == '\n' && close == quote))
			return NULL;
		++*at;
		if (byte == '\\' && quote[0] == '"')
			add_escape(at, &json);
		else if (byte < ' ' || byte == '"' || byte == '\\')
			text_printf(&json, "\\u%04x", byte);
		else
			text_add(&json, *at - 1, 1);
	}
	*at += strlen(close);
	text_put(&json, "\"");
	return json.failed ? NULL : json_loads(json.data, JSON_DECODE_ANY, NULL);
}

static json_t *read_word(const char **at)
{
	AUTO_TEXT struct text word = { 0 };
	for (const char *end = *at + strspn(*at, BARE_LETTERS "+.:"); *at < end; ++*at)
		if (**at != '_' && (**at != '+' || word.size > 0))
			text_add(&word, *at, 1);
	const char *text = text_string(&word);
	if (text[0] == '0' && text[1] && strchr("xob", text[1]))
		return json_integer(
			strtoll(text + 2, NULL, text[1] == 'x' ? 16 : 2 + 6 * (text[1] == 'o')));
	if (word.size > 4 && strspn(text, "0123456789") >= 2 && (text[2] == ':' || text[4] == '-'))
		return json_string(text);
	return same(text, "null") ? NULL : json_loads(text, JSON_DECODE_ANY, NULL);
}

/* The table of that name, or the last of an array of them. It is made if need be. */
static json_t *enter(json_t *table, const char *name)
{
	if (!json_object_get(table, name))
		json_object_set_new(table, name, json_object());
	json_t *inner = json_object_get(table, name);
	if (json_is_array(inner))
		inner = json_array_get(inner, json_array_size(inner) - 1);
	return json_is_object(inner) ? inner : NULL;
}

/* Reads a dotted key. Returns its last part, and moves `*table` to what holds that. */
static json_t *read_key(const char **at, json_t **table, int *depth)
{
	while (*table && ++*depth < SETTINGS_DEPTH_MAX) {
		take(at, "");
		size_t size = strspn(*at, BARE_LETTERS);
		json_t *name = size > 0 ? json_stringn(*at, size) : NULL;
		*at += size;
		if (size == 0 && (**at == '"' || **at == '\''))
			name = read_string(at);
		if (!name || !take(at, "."))
			return name;
		*table = enter(*table, json_string_value(name));
		json_decref(name);
	}
	return NULL;
}

static json_t *read_value(const char **at, int depth);

static bool read_pair(const char **at, json_t *table, int depth)
{
	json_t *name = read_key(at, &table, &depth);
	bool is_read =
		name && take(at, "=") &&
		json_object_set_new(table, json_string_value(name), read_value(at, depth)) == 0;
	json_decref(name);
	return is_read;
}

static json_t *read_value(const char **at, int depth)
{
	bool is_array = take(at, "[");
	if (!is_array && !take(at, "{"))
		return **at == '"' || **at == '\'' ? read_string(at) : read_word(at);

	json_t *all = is_array ? json_array() : json_object();
	for (bool may_go_on = true; all && depth < SETTINGS_DEPTH_MAX;) {
		skip_blank_lines(at);
		if (take(at, is_array ? "]" : "}"))
			return all;
		if (!may_go_on ||
		    (is_array ? json_array_append_new(all, read_value(at, depth + 1)) < 0
			      : !read_pair(at, all, depth)))
			break;
		skip_blank_lines(at);
		may_go_on = take(at, ",");
	}
	json_decref(all);
	return NULL;
}

/* `*at` follows the first "[". Returns the table that the header opens. */
static json_t *read_header(const char **at, json_t *table)
{
	int depth = 0;
	bool is_array = take(at, "[");
	json_t *key = read_key(at, &table, &depth);
	if (!key)
		return NULL;
	const char *name = json_string_value(key);
	if (is_array && !json_object_get(table, name))
		json_object_set_new(table, name, json_array());
	bool is_read = take(at, is_array ? "]]" : "]") &&
		       (!is_array ||
			json_array_append_new(json_object_get(table, name), json_object()) == 0);
	table = is_read ? enter(table, name) : NULL;
	json_decref(key);
	return table;
}

static json_t *parse_toml(const char *text, int *line)
{
	const char *at = text;
	json_t *top = json_object();
	for (json_t *table = top; table;) {
		skip_blank_lines(&at);
		if (!*at)
			return top;
		if (take(&at, "["))
			table = read_header(&at, top);
		else if (!read_pair(&at, table, 0))
			break;
		if (!strchr("#\r\n", at[strspn(at, " \t")]))
			break;
	}
	for (; text < at; text++)
		*line += *text == '\n';
	json_decref(top);
	return NULL;
}

json_t *settings_parse(enum settings_format format, const char *text, struct error *err)
{
	int line = 1;
	text = after_prefix(text, "\xef\xbb\xbf") ?: text;
	json_t *settings =
		format == SETTINGS_TOML ? parse_toml(text, &line) : parse_json(text, &line);
	if (!settings)
		refuse(err, "line %d is not valid %s", line,
		       format == SETTINGS_TOML ? "TOML" : "JSON");
	return settings;
}

static void write_json(const json_t *value, size_t flags, struct text *out)
{
	char *text = json_dumps(value, flags | JSON_ENCODE_ANY);
	out->failed |= !text;
	text_put_replacing(out, text ?: "", "\x7f", "\\u007f", SIZE_MAX); /* for TOML's sake */
	free(text);
}

static void write_toml(json_t *value, bool is_top, struct text *out)
{
	const char *name, *comma = "";
	json_t *member;
	size_t i;
	if (json_is_array(value)) {
		text_put(out, "[");
		json_array_foreach(value, i, member)
		{
			text_put(out, i > 0 ? ", " : "");
			write_toml(member, false, out);
		}
		text_put(out, "]");
	} else if (json_is_object(value)) {
		text_put(out, is_top ? "" : "{");
		json_object_foreach (value, name, member) {
			json_t *key = json_string(name);
			text_put(out, comma);
			write_json(key, 0, out);
			json_decref(key);
			text_put(out, " = ");
			write_toml(member, false, out);
			comma = is_top ? "\n" : ", ";
		}
		text_put(out, is_top ? "" : "}");
	} else {
		write_json(value, 0, out);
	}
}

void settings_write(enum settings_format format, json_t *settings, struct text *out)
{
	if (format == SETTINGS_TOML)
		write_toml(settings, true, out);
	else
		write_json(settings, JSON_INDENT(2), out);
	text_put(out, "\n");
}
