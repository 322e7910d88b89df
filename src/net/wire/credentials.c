#include "net/wire/credentials.h"

#include <ctype.h>
#include <strings.h>

#include "base/base64.h"

/* Beside a placeholder, a shorter word is taken for a scheme's or a user's name. */
#define KEY_BYTES_MIN 20

/* Under a name that may mean something else, a shorter value is taken for data. */
#define VAGUE_BYTES_MIN 16

#define SEPARATORS " \t,;=:.\"'"

/* All of these are the ends of names, as parameter_name_of() spells them. */
static const char *const HEADERS[] = {
	"authorization", "authentication", "auth",        "cookie",    "token", "key", "secret",
	"password",      "credential",     "credentials", "signature", "jwt",   NULL,
};
static const char *const HARMLESS_HEADERS[] = {
	"idempotencykey", "websocketkey",      "cachekey",  "partitionkey", "routingkey",
	"customerkey",    "encryptionkey",     "csrftoken", "xsrftoken",    "locktoken",
	"pagetoken",      "continuationtoken", NULL,
};
static const char *const KEYS[] = {
	"apikey",   "accesstoken", "authtoken",       "apitoken",     "privatetoken",
	"jobtoken", "bearertoken", "subscriptionkey", "clientsecret", NULL,
};
static const char *const OTHER_PARAMETERS[] = {
	"securitytoken",
	"sessiontoken",
	"feedtoken",
	"accesskey",
	"accesskeyid",
	"amzcredential",
	"amzsignature",
	"googcredential",
	"googsignature",
	"authorization",
	"httpheaders", /* Google's APIs take headers from it */
	NULL,
};

/* These are whole names. */
static const char *const VAGUE[] = { "token", "secret", "auth", "jwt", NULL };
static const char *const VAGUE_OUTSIDE_JSON[] = { "key", "sig", "signature", NULL };

static bool ends_with_any(const struct parameter_name *name, const char *const *ends)
{
	for (; *ends; ends++)
		if (ends_with(name->text, *ends))
			return true;
	return false;
}

/* A mail address or hyphenated words may be long, and are still no key. */
static bool could_be_key(const char *word, size_t size)
{
	return size >= KEY_BYTES_MIN && !memchr(word, '@', size) &&
	       strspn(word, "abcdefghijklmnopqrstuvwxyz-") < size;
}

/* A host may read either half of USER:PASSWORD, or any item of a list, so all of it counts. */
static bool is_foreign(const char *value, const struct strings *placeholders)
{
	bool has_word = false, has_placeholder = false;
	for (size_t size; *(value += strspn(value, SEPARATORS)); value += size) {
		size = 0;
		for (size_t i = 0; size == 0 && i < placeholders->count; i++)
			if (after_prefix(value, placeholders->items[i]))
				size = strlen(placeholders->items[i]);
		has_placeholder |= size > 0;
		has_word = true;
		if (size == 0 && could_be_key(value, size = strcspn(value, SEPARATORS)))
			return true;
	}
	return has_word && !has_placeholder;
}

/* Browsers can't set a WebSocket's headers, so hosts take a key as the name of a protocol. */
static bool offers_key_as_protocol(const struct field *field)
{
	return field_is_like(field, "sec-websocket-protocol") &&
	       (strcasestr(field->value, "key") || strcasestr(field->value, "token") ||
		strcasestr(field->value, "bearer") || strcasestr(field->value, "auth"));
}

bool credential_is_foreign_field(const struct field *field, const struct strings *placeholders)
{
	struct parameter_name name = parameter_name_of(field->name);
	if (!offers_key_as_protocol(field) &&
	    (!ends_with_any(&name, HEADERS) || ends_with_any(&name, HARMLESS_HEADERS) ||
	     field_is_like(field, "x-amz-meta-*") || field_is_like(field, "x-goog-meta-*")))
		return false;

	/* A client whose key is not set may send the scheme alone. */
	if (strcasecmp(field->value, "Bearer") == 0)
		return false;
	if (strncasecmp(field->value, "Basic ", strlen("Basic ")) != 0)
		return is_foreign(field->value, placeholders);
	AUTO_TEXT struct text pair = { 0 };
	const char *encoded = field->value + strlen("Basic ");
	if (!base64_decode(encoded, strlen(encoded), &pair))
		return is_foreign(encoded, placeholders);
	return pair.failed || strlen(text_string(&pair)) != pair.size ||
	       (is_foreign(text_string(&pair), placeholders) && is_foreign(encoded, placeholders));
}

bool credential_names_key(const struct parameter_name *name)
{
	return listed(KEYS, name->text);
}

/* A long binary upload has all manner of names by chance, but no such value. */
static bool is_text(const char *value)
{
	while (isprint((unsigned char)*value) || isspace((unsigned char)*value))
		value++;
	return !*value;
}

bool credential_is_foreign_parameter(const struct parameters *parameters,
				     const struct strings *placeholders)
{
	const struct parameter *found = &parameters->found;
	bool is_json = parameters->syntax == SYNTAX_JSON;
	bool is_vague = listed(VAGUE, found->name.text) ||
			(!is_json && listed(VAGUE_OUTSIDE_JSON, found->name.text));
	bool is_credential = ends_with_any(&found->name, KEYS) ||
			     ends_with_any(&found->name, OTHER_PARAMETERS) ||
			     (!is_json && same(found->name.text, "password")) ||
			     (is_vague && found->size >= VAGUE_BYTES_MIN);
	return is_credential && is_text(found->value) &&
	       (found->is_cut || is_foreign(found->value, placeholders));
}
