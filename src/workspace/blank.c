/* Judges keys, values, URLs and commands. blank_files.c finds them in a file. */
#include "workspace/blank.h"

#include <ctype.h>

#include "workspace/blanking.h"

#define KEY_BYTES_MAX 256
#define WORD_BYTES_MAX 11
#define TOKEN_BYTES_MIN 16
#define BARE_TOKEN_BYTES_MIN 20 /* outside a URL's path, where long names are common */
#define BASE64_BYTES_MIN 32
#define UUID_BYTES 36
#define VALUE_BYTES_MAX 256 /* for judging one within a line: if it stays, it is read again */
#define DIGITS "0123456789"
#define HEX_DIGITS DIGITS "abcdefABCDEF"
#define QUOTES "\\\"'" /* in JSON, each inner one has a backslash */

/* A key that has one of these in its name, in any case, holds a secret. */
static const char *const SECRET_WORDS[] = { "token",      "secret",     "passw",      "passphrase",
					    "auth",       "apikey",     "api_key",    "api-key",
					    "credential", "cookie",     "access_key", "private_key",
					    "-key",       "_key",       ".key",       "_pat",
					    "accesskey",  "privatekey", "_pwd" };

/* Unless it ends with one of these. */
static const char *const PLAIN_ENDINGS[] = {
	"author",     "always-auth",    "alwaysauth", "auth-type", "-provider",
	"-providers", "helper",         "file",       "path",      "url",
	"name",       "email",          "authoredby", "authtype",  "auths",
	"limit",      "timeout",        "env_key",    "env_var",   "authenticate",
	"registry",   "authentications"
};

/* Each value in an object with one of these names may be a secret. So it is with headers. */
static const char *const SECRET_OBJECTS[] = { "env",          "environment",  "set",
					      "query_params", "secrets",      "credentials",
					      "tokens",       "github-oauth", "gitlab-token",
					      "gitlab-oauth", "bearer" };

/* In a command, as in a URL, a token may stand with no name. */
static const char *const COMMANDS[] = { "args", "command", "notify" };

/* A variable whose name has one of these as its last word says how to run, not who may. */
static const char *const SETTING_WORDS[] = { "tz",    "lang",    "language", "locale", "region",
					     "ms",    "seconds", "timeout",  "size",   "limit",
					     "level", "mode",    "version",  "port",   "dir",
					     "path",  "home",    "term",     "editor", "pager",
					     "shell", "options", "opts",     "flags" };

/* One letter names a password only to the program that it is meant for. */
static const struct password_flag {
	const char *program; /* how its name, or a subcommand's, starts */
	const char *flag;
	bool is_joined; /* the word after it is something else */
} PASSWORD_FLAGS[] = {
	{ "mysql", "-p", true }, { "mariadb", "-p", true }, { "7z", "-p", true },
	{ "sshpass", "-p" },     { "mongo", "-p" },         { "login", "-p" },
	{ "redis-cli", "-a" },   { "ldap", "-w" },          { "sqlcmd", "-P" },
	{ "zip", "-P" },         { "unzip", "-P" },         { "mosquitto_", "-P" },
	{ "smbclient", "-U" },   { "curl", "-u" },          { "openssl", "-k" },
};

static const char *const TOKEN_PREFIXES[] = { "ghp_",   "gho_", "ghs_",    "ghu_", "github_pat_",
					      "glpat-", "npm_", "pypi-",   "sk-",  "sk_",
					      "xox",    "AKIA", "AIza",    "hf_",  "eyJ",
					      "sbp_",   "ntn_", "lin_api_" };

static bool has_secret_word(struct span key)
{
	for (size_t i = 0; i < COUNT_OF(SECRET_WORDS); i++)
		if (span_has(key, SECRET_WORDS[i]))
			return true;

	/* Bundler keeps a host's login under its name, with "__" for each dot. */
	bool is_host = span_starts(key, "BUNDLE_") && span_has(key, "__") &&
		       !span_starts(key, "BUNDLE_BUILD__") &&
		       !span_starts(key, "BUNDLE_MIRROR__") &&
		       !span_starts(key, "BUNDLE_LOCAL__") && !span_starts(key, "BUNDLE_GEM__");
	bool is_camel_case =
		span_ends(key, "key") && *(key.end - strlen("key")) == 'K' && key.end[-1] == 'y';
	return is_host || is_camel_case || span_is(key, "key") || span_is(key, "pass") ||
	       span_is(key, "pwd") || span_ends(key, "_pass") || span_ends(key, "-pass");
}

bool blanking_is_secret_key(struct span key)
{
	key.at += excess(span_size(key), KEY_BYTES_MAX);
	bool is_secret = has_secret_word(key);
	for (size_t i = 0; is_secret && i < COUNT_OF(PLAIN_ENDINGS); i++)
		is_secret = !span_ends(key, PLAIN_ENDINGS[i]);
	return is_secret;
}

/* Codex's env_http_headers has the names of variables. */
bool blanking_names_secrets(struct span key)
{
	return span_is_among(key, SECRET_OBJECTS, COUNT_OF(SECRET_OBJECTS)) ||
	       (span_ends(key, "headers") && !span_starts(key, "env_"));
}

bool blank_is_secret_name(const char *name)
{
	return blanking_is_secret_key(span_of(name));
}

bool blank_names_secrets(const char *key)
{
	return blanking_names_secrets(span_of(key));
}

bool blank_names_command(const char *key)
{
	return span_is_among(span_of(key), COMMANDS, COUNT_OF(COMMANDS));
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
	       span_is(value, "false") || span_is(value, "null") || span_is(value, "yes") ||
	       span_is(value, "no");
}

static bool is_path(struct span value)
{
	value.at = skip_any(value.at, value.end, "!~.");
	return span_starts(value, "/") && span_size(value) > 1 &&
	       (islower((unsigned char)value.at[1]) || value.at[1] == '.') &&
	       span_has((struct span){ value.at + 1, value.end }, "/");
}

/* Among variables, where any name may be a secret's: a path, or a word such as "production". */
static bool is_setting(struct span value)
{
	return (span_size(value) <= WORD_BYTES_MAX &&
		span_has_only(value, "abcdefghijklmnopqrstuvwxyz")) ||
	       (value.at[0] == '/' && is_path(value));
}

/* As in NODE_OPTIONS, where a flag's value may be anything. */
static bool has_only_plain_flags(struct span value)
{
	for (const char *at = value.at; at < value.end;) {
		struct span word = span_until(at, value.end, BLANKS);
		struct span rest = { span_until(at, word.end, "=").end, word.end };
		rest.at += rest.at < rest.end;
		if (*at != '-' || !(is_plain_value(rest) || is_setting(rest)))
			return false;
		at = skip_any(word.end, value.end, BLANKS);
	}
	return true;
}

static bool is_plain_variable(struct span name, struct span value)
{
	struct span last = { name.end, name.end };
	while (last.at > name.at && isalnum((unsigned char)last.at[-1]))
		last.at--;
	bool is_word = span_until(value.at, value.end, BLANKS "=@").end == value.end;
	return is_setting(value) ||
	       ((span_starts(name, "LC_") ||
		 span_is_among(last, SETTING_WORDS, COUNT_OF(SETTING_WORDS))) &&
		!blanking_is_secret_key(name) && (is_word || has_only_plain_flags(value)));
}

static bool is_token(struct span word)
{
	for (size_t i = 0; span_size(word) >= TOKEN_BYTES_MIN && i < COUNT_OF(TOKEN_PREFIXES); i++)
		if (strncmp(word.at, TOKEN_PREFIXES[i], strlen(TOKEN_PREFIXES[i])) == 0)
			return span_until(word.at, word.end, DIGITS).end < word.end;
	return false;
}

/* Letters, digits, "-" and "_" in a row. */
struct run {
	struct span span;
	size_t digits, capitals, dashes;
	size_t longest; /* of its parts between dashes that have a digit */
};

/* Takes the next one from `text`. */
static bool next_run(struct span *text, struct run *run)
{
	while (text->at < text->end && !isalnum((unsigned char)*text->at))
		text->at++;
	*run = (struct run){ .span.at = text->at };
	for (size_t size = 0, digits_before = 0; text->at < text->end; text->at++) {
		unsigned char byte = (unsigned char)*text->at;
		if (byte == '-' || byte == '_') {
			run->dashes++;
			size = 0;
			digits_before = run->digits;
			continue;
		}
		if (!isalnum(byte))
			break;
		run->digits += isdigit(byte) != 0;
		run->capitals += isupper(byte) != 0;
		if (++size > run->longest && run->digits > digits_before)
			run->longest = size;
	}
	run->span.end = text->at;
	return run->span.at < run->span.end;
}

/* A UUID is most often an id, and so counts only where `size_min` is the lower one. */
static bool is_random(const struct run *run, size_t size_min)
{
	size_t size = span_size(run->span);
	bool is_base64 = size >= BASE64_BYTES_MIN && run->digits > 0 && run->capitals > size / 8 &&
			 run->dashes <= size / 10;
	bool is_uuid =
		size == UUID_BYTES && run->dashes == 4 && span_has_only(run->span, HEX_DIGITS "-");
	return run->longest >= size_min || is_base64 || (is_uuid && size_min == TOKEN_BYTES_MIN);
}

/* Words and then a number, as in frontendpackages2024. */
static bool is_numbered_name(const struct run *run)
{
	struct span words = span_until(run->span.at, run->span.end, DIGITS);
	size_t vowels = 0, size = span_size(words);
	for (const char *at = words.at; at < words.end; at++)
		vowels += strchr("aeiouyAEIOUY", *at) != NULL;
	return run->digits <= strlen("2024") && size + run->digits == span_size(run->span) &&
	       vowels >= size / 4 && run->capitals <= size / 4;
}

/* One digit may be that of a name, as in getOAuth2AccessToken. */
static bool holds_token(struct span text)
{
	for (struct run run; next_run(&text, &run);)
		if (run.digits > 1 &&
		    (is_random(&run, TOKEN_BYTES_MIN) || (run.capitals > 0 && is_token(run.span))))
			return true;
	return false;
}

/* Returns false if that stays. */
static bool leave_out(struct blanking *blanking, struct span span)
{
	span.at = span.at < blanking->copied ? blanking->copied : span.at;
	if (span.at >= span.end || (blanking->reach == REACH_TOKENS && !holds_token(span)))
		return false;
	text_add(blanking->out, blanking->copied, (size_t)(span.at - blanking->copied));
	blanking->copied = span.end;
	blanking->has_blanked = true;
	return true;
}

bool blanking_value(struct blanking *blanking, struct span value)
{
	return !is_plain_value(value) && leave_out(blanking, value);
}

/* A hash that pins a version stays, as in sha256:HEX or REPOSITORY@HEX. `start` bounds the look
 * back. */
static void blank_random(struct blanking *blanking, const char *start, struct span text,
			 size_t size_min)
{
	for (struct run run; next_run(&text, &run);) {
		struct span before = { start, run.span.at };
		bool is_pin = span_has_only(run.span, HEX_DIGITS) &&
			      (span_ends(before, "@") || span_ends(before, "#") ||
			       span_ends(before, "sha256:"));
		bool is_folder = span_ends(before, "/") && is_numbered_name(&run);
		if (!is_pin && !is_folder && is_random(&run, size_min))
			leave_out(blanking, run.span);
	}
}

/* It ends where another begins, as in Go's lists. `at` follows "://". */
static struct span url_at(const char *at, const char *end)
{
	struct span url = { at, at };
	for (; url.end < end && !strchr(BLANKS "\"'<>", *url.end); url.end++) {
		if (*url.end != ':' || !span_starts((struct span){ url.end, end }, "://"))
			continue;
		while (url.end > at && isalpha((unsigned char)url.end[-1]))
			url.end--;
		break;
	}
	return url;
}

/* Over ssh the user name is no secret; over HTTP it is often the token itself. Returns the host. */
static struct span blank_login(struct blanking *blanking, struct span url, bool is_ssh)
{
	struct span host = span_until(url.at, url.end, "/");
	const char *colon = memrchr(host.at, ':', span_size(host));

	/* People paste passwords with slashes in them, but a port is followed by one too. */
	if (colon && !memchr(host.at, '@', span_size(host)) && !span_ends(host, "]") &&
	    !span_has_only((struct span){ colon + 1, host.end }, DIGITS) &&
	    memchr(url.at, '@', span_size(url)))
		host.end = span_until(memchr(url.at, '@', span_size(url)), url.end, "/").end;
	const char *sign = memrchr(host.at, '@', span_size(host));
	if (sign && !(is_ssh && !memchr(url.at, ':', (size_t)(sign - url.at))) &&
	    !is_plain_value((struct span){ url.at, sign }))
		leave_out(blanking, (struct span){ url.at, sign + 1 });
	return (struct span){ sign ? sign + 1 : host.at, host.end };
}

/* Without a token in its path, a download fails, where no registry at all would send it to the
 * public one. In a text, most such paths are links to commits and pages. */
static const char *blank_url(struct blanking *blanking, struct span url, bool is_ssh)
{
	struct span host = blank_login(blanking, url, is_ssh),
		    path = span_until(host.end, url.end, "?");
	bool hides_random = blanking->reach == REACH_SETTINGS ||
			    (blanking->reach == REACH_TOKENS && span_has(url, "hook"));
	if (blanking->is_in_command)
		blank_random(blanking, host.at, host, BARE_TOKEN_BYTES_MIN);
	if (hides_random)
		blank_random(blanking, url.at, path, TOKEN_BYTES_MIN);
	for (const char *at = path.end; at < url.end;) {
		struct span pair = span_until(at + 1, url.end, "&"),
			    key = span_until(pair.at, pair.end, "=");
		if (key.end < pair.end && (blanking_is_secret_key(key) || span_starts(key, "sig")))
			blanking_value(blanking, (struct span){ key.end + 1, pair.end });
		else if (hides_random)
			blank_random(blanking, url.at, pair, TOKEN_BYTES_MIN);
		at = pair.end;
	}
	return url.end;
}

/* As against npm's @auth0:registry, or a rule such as Bash(gh auth:*). */
static bool is_header(struct span word)
{
	return (isupper((unsigned char)*word.at) || span_starts(word, "x-") ||
		span_is(word, "authorization")) &&
	       !span_has(word, "/");
}

/* What a word is set to, as in A=X, A = "X", --a 'X', "a": "X" or A: X Y. It may be empty. */
static struct span value_after(struct span word, const char *end)
{
	struct span sign = { skip_any(word.end, end, QUOTES), end }, none = { word.end, word.end };
	struct span spaced = { skip_any(sign.at, end, " \t"), end };
	bool is_line = span_starts(sign, ":");
	const char *at = skip_any(sign.at + is_line, end, " \t");
	if (span_starts(sign, ":-")) /* a shell's default */
		return span_until(sign.at + strlen(":-"), end, "}" QUOTES);
	if (span_starts(sign, ":?") || span_starts(sign, ":+"))
		return none;
	if (span_starts(sign, "="))
		at = sign.at + 1;
	else if (span_starts(spaced, "=") && !span_starts(spaced, "=="))
		at = skip_any(spaced.at + 1, end, " \t");
	else if (is_line ? at == word.end + 1 && !is_header(word)
			 : sign.at > word.end || at == word.end ||
				   !(span_starts(word, "-") || span_is(word, "Bearer")))
		return none;

	const char *inside = skip_any(at, end, QUOTES);
	if (span_starts((struct span){ inside, end }, "$(") ||
	    (inside > at && inside < end && strchr(" \t,]}", *inside)))
		return none;
	if (inside > at)
		return span_until(inside, end, inside[-1] == '"' ? "\r\n\"\\" : "\r\n'\\");
	if (is_line && sign.at > word.end)
		return none; /* in JSON, it is no string */
	struct span value = span_until(at, end, is_line ? "\r\n" QUOTES : BLANKS QUOTES);
	value.end -= span_ends(value, ";");
	return value;
}

static bool is_user_flag(struct span word)
{
	return span_is(word, "-u") || span_ends(word, "-user");
}

/* Of curl's -u NAME:PASSWORD and docker's -e NAME=VALUE, the name stays. */
static bool blank_named(struct blanking *blanking, struct span name, struct span value)
{
	bool is_variable = span_is(name, "-e") || span_is(name, "--env");
	struct span second = { span_until(value.at, value.end, is_variable ? "=" : ":").end,
			       value.end };
	struct span first = { value.at, second.at };
	second.at += second.at < second.end;
	if ((is_user_flag(name) && !span_starts(second, "//")) ||
	    (is_variable && !is_plain_variable(first, second)))
		value = second;
	else if (!span_is(name, "Bearer") && !blanking_is_secret_key(name))
		return false;
	return blanking_value(blanking, value);
}

static const struct password_flag *find_password_flag(struct span word)
{
	for (const char *at = word.at; at < word.end; at++)
		word.at = strchr("/!|&", *at) ? at + 1 : word.at;
	for (size_t i = 0; i < COUNT_OF(PASSWORD_FLAGS); i++)
		if (span_starts(word, PASSWORD_FLAGS[i].program))
			return &PASSWORD_FLAGS[i];
	return NULL;
}

static bool starts_with_flag(struct span word, const struct password_flag *known)
{
	return known && span_size(word) >= strlen(known->flag) &&
	       memcmp(word.at, known->flag, strlen(known->flag)) == 0;
}

/* Here, even a small number is one. `text` starts with the flag. */
static bool blank_password(struct blanking *blanking, struct span text,
			   const struct password_flag *known)
{
	const char *at = text.at + strlen(known->flag);
	const char *start = known->is_joined ? at : skip_any(at, text.end, " \t=");
	if (start > at && same(known->flag, "-u"))
		return false; /* blank_named() keeps the user's name */
	const char *inside = skip_any(start, text.end, QUOTES);
	struct span value =
		span_until(inside, text.end, inside > start ? "\r\n" QUOTES : BLANKS QUOTES);
	return !span_starts(value, "$") && leave_out(blanking, value);
}

void blanking_within(struct blanking *blanking, struct span text)
{
	const struct password_flag *known = find_password_flag(span_of(blanking->program ?: ""));
	for (const char *at = text.at; at < text.end;) {
		struct span word = span_until(at, text.end, BLANKS QUOTES "=:,;<>[]{}()`"),
			    rest = { word.end, text.end };
		at = word.end + (word.end < text.end);
		if (span_starts(rest, "://")) {
			at = blank_url(blanking, url_at(word.end + strlen("://"), text.end),
				       span_has(word, "ssh"));
			continue;
		}
		if (blanking->reach == REACH_LOGINS || word.at == word.end)
			continue;
		if (starts_with_flag(word, known) &&
		    blank_password(blanking, (struct span){ word.at, text.end }, known)) {
			at = blanking->copied;
			known = NULL;
			continue;
		}
		bool ends_command =
			strchr("|&", *word.at) || span_starts(rest, ";") || span_starts(rest, "\n");
		known = find_password_flag(word) ?: (ends_command ? NULL : known);
		if (is_token(word))
			leave_out(blanking, word);
		else if (blanking->is_in_command && !is_path(word))
			blank_random(blanking, text.at, word, BARE_TOKEN_BYTES_MIN);

		if ((*word.at == '$' && blanking->reach == REACH_SETTINGS) ||
		    !(span_is(word, "Bearer") || is_user_flag(word) ||
		      blanking_is_secret_key(word)))
			continue;
		struct span value =
			value_after(word, at + min_u64((size_t)(text.end - at), VALUE_BYTES_MAX));
		if (!blank_named(blanking, word, value))
			continue;
		if (value.end == at + VALUE_BYTES_MAX)
			leave_out(blanking, value_after(word, text.end));
		at = blanking->copied;
	}
}

void blanking_member(struct blanking *blanking, struct span key, struct span flag,
		     struct span value, bool is_variable)
{
	key.at += excess(span_size(key), KEY_BYTES_MAX);
	if (span_has(key, "max") && span_ends(key, "tokens") && span_has_only(value, DIGITS))
		return;
	const struct password_flag *known = find_password_flag(span_of(blanking->program ?: ""));
	if (blanking_is_secret_key(key) || (is_variable && !is_plain_variable(key, value)) ||
	    (starts_with_flag(flag, known) && span_is(flag, known->flag) && !known->is_joined))
		blanking_value(blanking, value);
	else if (span_starts(flag, "-") && !span_has(flag, "=") && !span_starts(value, "--"))
		blank_named(blanking, flag, value);
	blanking->is_in_command = span_is_among(key, COMMANDS, COUNT_OF(COMMANDS)) ||
				  span_has(key, "url") || (is_variable && !is_setting(value));
	blanking_within(blanking, value);
	blanking->is_in_command = false;
}

bool blanking_finish(struct blanking *blanking)
{
	text_add(blanking->out, blanking->copied, (size_t)(blanking->end - blanking->copied));
	return blanking->has_blanked;
}

bool blank_setting(const struct blank_place *place, const char *value, struct text *out)
{
	struct span all = span_of(value);
	struct blanking blanking = { REACH_SETTINGS, all.at, all.end, out,
				     .program = place->program };
	blanking_member(&blanking, span_of(place->key), span_of(place->flag ?: ""), all,
			place->is_variable);
	return blanking_finish(&blanking);
}

bool blank_urls(const char *text, size_t size, struct text *out)
{
	struct blanking blanking = { REACH_LOGINS, text, text + size, out };
	blanking_within(&blanking, (struct span){ text, text + size });
	return blanking_finish(&blanking);
}

bool blank_text(const char *text, size_t size, struct text *out)
{
	struct blanking blanking = { REACH_TOKENS, text, text + size, out };
	for (const char *at = text; at < blanking.end;) {
		struct span line = { at, memchr(at, '\n', (size_t)(blanking.end - at))
						 ?: blanking.end };
		if (holds_token(line))
			blanking_within(&blanking, line);
		at = line.end + (line.end < blanking.end);
	}
	return blanking_finish(&blanking);
}
