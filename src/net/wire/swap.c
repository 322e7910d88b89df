#include "net/wire/swap.h"

#include <strings.h>

#include "base/base64.h"
#include "net/wire/credentials.h"

/* A header may hold a placeholder many times, and a secret may be long. */
#define SWAPS_MAX 4

#define UNRESERVED_BYTES "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-._"

static const char *const NO_CREDENTIALS[] = {
	"host",          "origin",       "referer",         "user-agent",
	"from",          "accept*",      "content-*",       "if-*",
	"range",         "te",           "trailer",         "access-control-*",
	"cache-control", "connection",   "upgrade",         "expect",
	"forwarded",     "via",          "x-forwarded-*",   "destination",
	"link",          "slug",         "x-amz-meta-*",    "x-goog-meta-*",
	"x-ms-meta-*",   "x-request-id", "idempotency-key", "traceparent",
	"tracestate",
};

static bool replace(const char *text, const char *placeholder, const char *secret, struct text *out)
{
	return text_put_replacing(out, text, placeholder, secret, SWAPS_MAX) > 0;
}

static bool replace_in_basic(const char *value, const char *placeholder, const char *secret,
			     struct text *out)
{
	AUTO_TEXT struct text decoded = { 0 }, swapped = { 0 };
	size_t lead = strlen("Basic ");
	if (strncasecmp(value, "Basic ", lead) != 0 ||
	    !base64_decode(value + lead, strlen(value + lead), &decoded) ||
	    strlen(text_string(&decoded)) != decoded.size ||
	    !replace(text_string(&decoded), placeholder, secret, &swapped))
		return false;
	text_put(out, "Basic ");
	base64_encode(swapped.data, swapped.size, out);
	out->failed |= swapped.failed;
	return true;
}

bool swap_in_field(struct pool *pool, struct field *field, const char *placeholder,
		   const char *secret)
{
	for (size_t i = 0; i < COUNT_OF(NO_CREDENTIALS); i++)
		if (field_is_like(field, NO_CREDENTIALS[i]))
			return false;

	AUTO_TEXT struct text value = { 0 };
	if (!replace_in_basic(field->value, placeholder, secret, &value) &&
	    !replace(field->value, placeholder, secret, &value))
		return false;
	field->value = pool_text(pool, &value);
	field->is_secret = true;
	return true;
}

bool swap_in_query(struct pool *pool, const char **target, const char *host,
		   const char *placeholder, const char *secret)
{
	if (secret[strspn(secret, UNRESERVED_BYTES)])
		return false;
	for (const char *at = strchr(*target, '?'); at; at = strchr(at + 1, '&')) {
		size_t size = strcspn(at + 1, "=&");
		const char *value = after_prefix(at + 1 + size, "=");
		const char *rest = value ? after_prefix(value, placeholder) : NULL;
		if (!rest || (rest[0] && rest[0] != '&'))
			continue;
		struct parameter_name name = parameter_name_of(pool_copy(pool, at + 1, size));
		if (!credential_names_key(&name) &&
		    !(same(name.text, "key") && ends_with(host, ".googleapis.com")))
			continue;
		*target = pool_printf(pool, "%.*s%s%s", (int)(value - *target), *target, secret,
				      rest);
		return true;
	}
	return false;
}

bool swap_finds(const char *value, const char *text)
{
	AUTO_TEXT struct text ignored = { 0 };
	return strstr(value, text) || replace_in_basic(value, text, "", &ignored);
}
