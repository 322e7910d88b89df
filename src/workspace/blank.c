#include "workspace/blank.h"

#include <ctype.h>
#include <strings.h>

#include "base/util.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define KEY_BYTES_MAX 256
#define WORD_BYTES_MAX 11
#define TOKEN_BYTES_MIN 16

/* A key that has one of these in its name, in any case, holds a secret. */
static const char *const SECRET_WORDS[] = { "token",      "secret", "passw",      "passphrase",
					    "auth",       "apikey", "api_key",    "api-key",
					    "credential", "cookie", "access_key", "private_key",
					    "-key",       "_key",   ".key",       "_pat" };

/* Unless it ends with one of these. */
static const char *const PLAIN_ENDINGS[] = {
	"author", "always-auth", "alwaysauth", "auth-type", "-provider",   "helper",   "file",
	"path",   "url",         "name",       "email",     "authoredby",  "authtype", "auths",
	"limit",  "timeout",     "env_key",    "env_var",   "authenticate"
};

/* Each value in a JSON object with one of these names may be a secret. */
static const char *const SECRET_OBJECTS[] = { "env",          "environment",  "headers",
					      "github-oauth", "gitlab-token", "gitlab-oauth",
					      "bearer" };

static const char *const TOKEN_PREFIXES[] = { "ghp_",   "gho_", "ghs_",    "ghu_", "github_pat_",
					      "glpat-", "npm_", "pypi-",   "sk-",  "sk_",
					      "xox",    "AKIA", "AIza",    "hf_",  "eyJ",
					      "sbp_",   "ntn_", "lin_api_" };

struct span {
	const char *at, *end;
};

struct blanking {
	const char *copied; /* all before it has been written or left out */
	const char *end;
	struct text *out;
	bool has_blanked;
};

static size_t span_size(struct span span)
{
	return (size_t)(span.end - span.at);
}

/* The longest run from `at` that has none of `stops`. */
static struct span span_until(const char *at, const char *end, const char *stops)
{
	struct span span = { at, at };
	while (span.end < end && !strchr(stops, *span.end))
		span.end++;
	return span;
}

static const char *skip_any(const char *at, const char *end, const char *bytes)
{
	while (at < end && *at && strchr(bytes, *at))
		at++;
	return at;
}

static bool span_starts(struct span span, const char *word)
{
	return span_size(span) >= strlen(word) && strncasecmp(span.at, word, strlen(word)) == 0;
}

static bool span_is(struct span span, const char *word)
{
	return span_size(span) == strlen(word) && span_starts(span, word);
}

static bool span_has(struct span span, const char *word)
{
	for (; span.at < span.end; span.at++)
		if (span_starts(span, word))
			return true;
	return false;
}

static bool is_secret_key(struct span key)
{
	key.at += excess(span_size(key), KEY_BYTES_MAX);
	for (size_t i = 0; i < COUNT_OF(PLAIN_ENDINGS); i++)
		if (span_size(key) >= strlen(PLAIN_ENDINGS[i]) &&
		    span_is((struct span){ key.end - strlen(PLAIN_ENDINGS[i]), key.end },
			    PLAIN_ENDINGS[i]))
			return false;
	for (size_t i = 0; i < COUNT_OF(SECRET_WORDS); i++)
		if (span_has(key, SECRET_WORDS[i]))
			return true;

	/* Bundler keeps a host's login under its name, with "__" for each dot. */
	bool is_host = span_starts(key, "BUNDLE_") && span_has(key, "__") &&
		       !span_starts(key, "BUNDLE_BUILD__") &&
		       !span_starts(key, "BUNDLE_MIRROR__") &&
		       !span_starts(key, "BUNDLE_LOCAL__") && !span_starts(key, "BUNDLE_GEM__");
	return is_host || span_is(key, "key") || span_is(key, "pass");
}

/* A switch, a small number or a variable's name gives nothing away. */
static bool is_plain_value(struct span value)
{
	value.at += span_starts(value, "Bearer ") ? strlen("Bearer ") : 0;
	bool is_reference = (span_starts(value, "${") || span_starts(value, "{env:") ||
			     span_starts(value, "{file:")) &&
			    span_until(value.at, value.end, "}").end == value.end - 1 &&
			    !span_has(value, ":-");
	bool is_variable =
		span_starts(value, "$") &&
		skip_any(value.at + 1, value.end, "ABCDEFGHIJKLMNOPQRSTUVWXYZ_") == value.end;
	bool is_number =
		span_size(value) < 6 && skip_any(value.at, value.end, "0123456789") == value.end;
	return is_reference || is_variable || is_number || span_is(value, "true") ||
	       span_is(value, "false") || span_is(value, "null");
}

static void leave_out(struct blanking *blanking, struct span span)
{
	if (span.at < blanking->copied || span.at == span.end)
		return;
	text_add(blanking->out, blanking->copied, (size_t)(span.at - blanking->copied));
	blanking->copied = span.end;
	blanking->has_blanked = true;
}

static void blank_value(struct blanking *blanking, struct span value)
{
	if (!is_plain_value(value))
		leave_out(blanking, value);
}

/* `at` follows "://". Over ssh the user name is no secret; over HTTP it is often the token itself.
 */
static const char *blank_url(struct blanking *blanking, const char *at, const char *end,
			     bool is_ssh)
{
	struct span url = span_until(at, end, " \t\r\n\"'<>"), host = span_until(at, url.end, "/");
	bool has_colon = memchr(host.at, ':', span_size(host));
	const char *sign = memrchr(host.at, '@', span_size(host));
	/* People paste passwords with slashes in them, but a port is followed by one too. */
	if (!sign && has_colon && !isdigit((unsigned char)host.end[-1]))
		sign = memchr(url.at, '@', span_size(url));
	if (sign && !(is_ssh && !memchr(at, ':', (size_t)(sign - at))) &&
	    !is_plain_value((struct span){ at, sign }))
		leave_out(blanking, (struct span){ at, sign + 1 });

	for (at = span_until(at, url.end, "?").end; at < url.end;) {
		struct span pair = span_until(at + 1, url.end, "&"),
			    key = span_until(pair.at, pair.end, "=");
		if (key.end < pair.end && (is_secret_key(key) || span_starts(key, "sig")))
			blank_value(blanking, (struct span){ key.end + 1, pair.end });
		at = pair.end;
	}
	return url.end;
}

static bool is_token(struct span word)
{
	for (size_t i = 0; span_size(word) >= TOKEN_BYTES_MIN && i < COUNT_OF(TOKEN_PREFIXES); i++)
		if (strncmp(word.at, TOKEN_PREFIXES[i], strlen(TOKEN_PREFIXES[i])) == 0)
			return span_until(word.at, word.end, "0123456789").end < word.end;
	return false;
}

/* Finds what is secret wherever it stands: in a URL, by a token's prefix, or as in --token=X. */
static void blank_within(struct blanking *blanking, struct span text, bool only_urls)
{
	for (const char *at = text.at; at < text.end;) {
		struct span word = span_until(at, text.end, " \t\r\n\"'\\=:,<>[]{}()"),
			    rest = { word.end, text.end };
		at = word.end + (word.end < text.end);
		if (span_starts(rest, "://"))
			at = blank_url(blanking, word.end + strlen("://"), text.end,
				       span_has(word, "ssh"));
		else if (!only_urls && is_token(word))
			leave_out(blanking, word);
		else if (!only_urls && is_secret_key(word) && span_starts(rest, ": ")) {
			/* A header, as in "Authorization: Basic X". */
			struct span value =
				span_until(word.end + strlen(": "), text.end, "\r\n\"'\\");
			blank_value(blanking, value);
			at = value.end;
		} else if (!only_urls && (span_is(word, "Bearer") ||
					  (is_secret_key(word) &&
					   (span_starts(rest, "=") || span_starts(word, "--"))))) {
			struct span value = span_until(at, text.end, " \t\r\n\"'\\");
			blank_value(blanking, value);
			at = value.end;
		}
	}
}

static bool finish(struct blanking *blanking)
{
	text_add(blanking->out, blanking->copied, (size_t)(blanking->end - blanking->copied));
	return blanking->has_blanked;
}

bool blank_urls(const char *text, size_t size, struct text *out)
{
	struct blanking blanking = { text, text + size, out };
	blank_within(&blanking, (struct span){ text, text + size }, true);
	return finish(&blanking);
}

/* What lies between the quote at `at` and its mate on that line. */
static struct span quoted(const char *at, const char *end)
{
	struct span inside = { at + 1, at + 1 };
	while (inside.end < end && *inside.end != *at && *inside.end != '\n')
		inside.end += *inside.end == '\\' && *at == '"' && inside.end + 1 < end ? 2 : 1;
	return inside;
}

static bool names_secret_object(struct span key)
{
	for (size_t i = 0; i < COUNT_OF(SECRET_OBJECTS); i++)
		if (span_is(key, SECRET_OBJECTS[i]))
			return true;
	return false;
}

/* Among variables, where any name may be a secret's: a path, or a short word such as "production".
 */
static bool is_setting(struct span value)
{
	if (span_size(value) <= WORD_BYTES_MAX &&
	    skip_any(value.at, value.end, "abcdefghijklmnopqrstuvwxyz") == value.end)
		return true;
	return span_starts(value, "/") && span_size(value) > 1 &&
	       islower((unsigned char)value.at[1]) &&
	       span_has((struct span){ value.at + 1, value.end }, "/");
}

/* JSON, or one of TOML's inline values. `key` is that of the whole. */
static void blank_json(struct blanking *blanking, struct span text, struct span key)
{
	unsigned secret_depth = 0;
	const char *unquoted = text.at;
	for (const char *at = text.at; at < text.end; at++) {
		if (*at == '{')
			secret_depth += secret_depth > 0 || names_secret_object(key);
		else if (*at == '}')
			secret_depth -= secret_depth > 0;
		if (*at != '"')
			continue;

		blank_within(blanking, (struct span){ unquoted, at }, false);
		struct span string = quoted(at, text.end);
		at = string.end - (string.end == text.end);
		unquoted = at + 1;
		const char *next = skip_any(at + 1, text.end, " \t\r\n");
		bool is_key = next < text.end && (*next == ':' || *next == '=');
		if (!is_key && (is_secret_key(key) || (secret_depth > 0 && !is_setting(string))))
			blank_value(blanking, string);
		blank_within(blanking, string, false);

		/* In ["--api-key", "X"], the one is the other's key. */
		bool is_flag = span_starts(string, "--") && !span_has(string, "=");
		key = is_key || is_flag ? string : (struct span){ at, at };
	}
	blank_within(blanking, (struct span){ unquoted, text.end }, false);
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
		bool is_secret = (!span_starts(key, "/") && is_secret_key(key)) ||
				 (follows_secret_name && span_is(key, "value")),
		     has_secret = false;
		if (!span_starts(key, "/"))
			follows_secret_name = span_is(key, "name") && is_secret_key(content);
		for (at = span_until(tag.at, tag.end, "\"").end; at < tag.end;) {
			struct span value = quoted(at, tag.end);
			if (has_secret)
				blank_value(blanking, value);
			blank_within(blanking, value, false);
			has_secret = is_secret_key(value) && !span_has(value, "/");
			at = span_until(value.end + (value.end < tag.end), tag.end, "\"").end;
		}
		if (is_secret && skip_any(content.at, content.end, " \t\r\n") < content.end)
			blank_value(blanking, content);
		blank_within(blanking, content, false);
		at = content.end;
	}
}

/* KEY=VALUE, KEY: VALUE, or "KEY" VALUE. Comments count too: they often hold an old token. */
static void blank_line(struct blanking *blanking, struct span line, bool is_in_secret_section)
{
	line.at = skip_any(line.at, line.end, " \t#;-");
	struct span key = span_until(line.at, line.end, " \t="),
		    first = span_until(key.at, key.end, ":");

	/* INI allows "password:X", but npm's keys have colons too. */
	if (is_secret_key(first) && !span_has(first, "/") && !span_starts(first, "@") &&
	    !span_starts(first, "\""))
		key = first;
	struct span value = { skip_any(key.end, line.end, " \t=:"), line.end };
	while (key.end > key.at && strchr(":\"'", key.end[-1]))
		key.end--;
	while (value.end > value.at && strchr(" \t", value.end[-1]))
		value.end--;
	blank_within(blanking, key, false);
	if (span_starts(value, "{") || span_starts(value, "[")) {
		blank_json(blanking, value, key);
		return;
	}
	bool is_quoted = span_starts(value, "\"") || span_starts(value, "'");
	value = is_quoted ? quoted(value.at, value.end) : value;
	if (is_secret_key(key) || (is_in_secret_section && !is_setting(value)))
		blank_value(blanking, value);
	blank_within(blanking, (struct span){ value.at, line.end }, false);
}

static void blank_lines(struct blanking *blanking, struct span text)
{
	bool is_in_secret_section = false;
	for (const char *at = text.at; at < text.end;) {
		struct span line = span_until(at, text.end, "\r\n");
		at = line.end + (line.end < text.end);
		if (span_starts(line, "["))
			is_in_secret_section = span_has(line, "env]") || span_has(line, "headers]");
		blank_line(blanking, line, is_in_secret_section);
	}
}

bool blank_settings(const char *text, size_t size, struct text *out)
{
	struct blanking blanking = { text, text + size, out };
	struct span all = { text, text + size };
	all.at += span_starts(all, BYTE_ORDER_MARK) ? strlen(BYTE_ORDER_MARK) : 0;
	all.at = skip_any(all.at, all.end, " \t\r\n");
	if (span_starts(all, "{") || span_starts(all, "// ") || span_starts(all, "/*"))
		blank_json(&blanking, all, (struct span){ all.at, all.at });
	else if (span_starts(all, "<"))
		blank_xml(&blanking, all);
	else
		blank_lines(&blanking, all);
	return finish(&blanking);
}
