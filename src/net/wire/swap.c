#include "net/wire/swap.h"

#include <strings.h>

#include "base/base64.h"

/* A header may hold a placeholder many times, and a secret may be long. */
#define SWAPS_MAX 4

static const char *const NO_CREDENTIALS[] = {
	":*",
	"host",
	"origin",
	"referer",
	"user-agent",
	"from",
	"accept*",
	"content-*",
	"if-*",
	"range",
	"te",
	"trailer",
	"access-control-*",
	"cache-control",
	"connection",
	"upgrade",
	"expect",
	"forwarded",
	"via",
	"x-forwarded-*",
	"destination",
	"link",
	"slug",
	"x-amz-meta-*",
	"x-goog-meta-*",
	"x-ms-meta-*",
	"x-request-id",
	"idempotency-key",
	"traceparent",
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

void swap_secret(struct pool *pool, struct field *field, const char *placeholder,
		 const char *secret)
{
	for (size_t i = 0; i < COUNT_OF(NO_CREDENTIALS); i++)
		if (field_is_like(field, NO_CREDENTIALS[i]))
			return;

	AUTO_TEXT struct text value = { 0 };
	if (replace_in_basic(field->value, placeholder, secret, &value) ||
	    replace(field->value, placeholder, secret, &value)) {
		field->value = pool_text(pool, &value);
		field->is_secret = true;
	}
}
