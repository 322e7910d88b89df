#include "net/wire/jwt.h"

#include "base/base64.h"

json_t *jwt_claims(const char *token)
{
	const char *start = strchr(token, '.'), *end = start ? strchr(start + 1, '.') : NULL;
	if (!end)
		return NULL;
	AUTO_TEXT struct text digits = { 0 }, claims = { 0 };
	text_add(&digits, start + 1, (size_t)(end - start - 1));
	for (char *at = digits.data; at && (at = strpbrk(at, "-_")); at++)
		*at = *at == '-' ? '+' : '/';
	if (!base64_decode(text_string(&digits), digits.size, &claims))
		return NULL;
	return json_loadb(text_string(&claims), claims.size, 0, NULL);
}

static void put_part(const char *part, struct text *out)
{
	AUTO_TEXT struct text digits = { 0 };
	base64_encode(part, strlen(part), &digits);
	for (char *at = digits.data; at && (at = strpbrk(at, "+/")); at++)
		*at = *at == '+' ? '-' : '_';
	text_add(out, text_string(&digits), strcspn(text_string(&digits), "="));
	out->failed |= digits.failed;
}

void jwt_put_unsigned(const json_t *claims, struct text *out)
{
	char *json = json_dumps(claims, JSON_COMPACT);
	out->failed |= !json;
	put_part("{\"alg\":\"none\"}", out);
	text_put(out, ".");
	put_part(json ?: "", out);
	text_put(out, ".");
	put_part("placeholder", out);
	free(json);
}

int64_t jwt_expiry(const char *token)
{
	json_t *claims = jwt_claims(token);
	double expiry = json_number_value(json_object_get(claims, "exp"));
	json_decref(claims);
	return expiry > 0 && expiry < UINT32_MAX ? (int64_t)expiry : 0;
}
