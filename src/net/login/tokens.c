#include "net/login/tokens.h"

#include <inttypes.h>

#include "net/rules/policy.h"
#include "net/wire/jwt.h"
#include "net/wire/oauth.h"

#define OPENAI_CLAIMS "https://api.openai.com/auth"
#define FAR_FUTURE INT64_C(4102444800)
#define SHOWN_LIFETIME_S 3600
#define SHOWN_BYTES_MAX 255 /* of each string */
#define SCOPE_BYTES_MAX 1023
#define ERROR_CODE_BYTES_MAX 32

/* What agents read, and show in their status. */
static const char *const CLAIMS[] = {
	"email",
	"chatgpt_plan_type",
	"chatgpt_account_id",
	"chatgpt_user_id",
	"user_id",
	"chatgpt_account_is_fedramp",
	NULL,
};
static const char *const OWNERS[] = { "account", "organization", NULL };
static const char *const OWNERS_MEMBERS[] = { "uuid", "name", "email_address", NULL };

static json_t *pick(const json_t *object, const char *const *names)
{
	json_t *picked = json_object();
	for (; *names; names++) {
		json_t *value = json_object_get(object, *names);
		if (json_is_boolean(value) ||
		    (json_is_string(value) && json_string_length(value) <= SHOWN_BYTES_MAX))
			json_object_set(picked, *names, value);
	}
	return picked;
}

/* The real one is a credential at some hosts, so it is not even stored. */
static void take_id_token(struct pool *pool, json_t *stored, const char *token)
{
	AUTO_JSON json_t *claims = jwt_claims(token);
	AUTO_JSON json_t *shown = pick(claims, CLAIMS);
	const json_t *openai = json_object_get(claims, OPENAI_CLAIMS);
	if (openai)
		json_object_set_new(shown, OPENAI_CLAIMS, pick(openai, CLAIMS));
	json_object_set_new(shown, "exp", json_integer(FAR_FUTURE));

	AUTO_TEXT struct text text = { 0 };
	jwt_put_unsigned(shown, &text);
	records_set(pool, stored, "id_token", pool_text(pool, &text));
	const char *account =
		json_text(json_object_get(shown, OPENAI_CLAIMS), "chatgpt_account_id");
	if (account[0])
		records_set(pool, stored, "account_id", account);
}

static void take_text(struct pool *pool, json_t *stored, const json_t *response, const char *name,
		      size_t most)
{
	const char *value = json_text(response, name);
	if (value[0] && strlen(value) <= most)
		records_set(pool, stored, name, value);
}

int tokens_take(struct pool *pool, json_t *stored, const json_t *response, int64_t now,
		struct error *err)
{
	take_text(pool, stored, response, "refresh_token", NETWORK_SECRET_BYTES_MAX);
	const char *token = json_text(response, "access_token");
	if (network_check_secret(token, err) < 0)
		return refuse(err, "it has no access token that a header could carry");
	records_set(pool, stored, "access_token", token);

	double lifetime_s = json_number_value(json_object_get(response, "expires_in"));
	int64_t expires_at = lifetime_s > 0 && lifetime_s < UINT32_MAX ? now + (int64_t)lifetime_s
								       : jwt_expiry(token);
	records_set(pool, stored, "expires_at", pool_printf(pool, "%" PRId64, expires_at));
	if (json_text(response, "id_token")[0])
		take_id_token(pool, stored, json_text(response, "id_token"));
	take_text(pool, stored, response, "scope", SCOPE_BYTES_MAX);
	take_text(pool, stored, response, "account_id", SHOWN_BYTES_MAX);
	for (const char *const *name = OWNERS; *name; name++) {
		AUTO_JSON json_t *owner = pick(json_object_get(response, *name), OWNERS_MEMBERS);
		char *text = json_object_size(owner) > 0 ? json_dumps(owner, JSON_COMPACT) : NULL;
		if (text)
			records_set(pool, stored, *name, text);
		free(text);
	}
	return pool_check(pool, err);
}

json_t *tokens_show(const struct agent_login *login, const json_t *stored)
{
	json_t *shown = json_pack("{s:s, s:s, s:s, s:i}", "token_type", "Bearer", "access_token",
				  login->placeholder, "refresh_token", OAUTH_REFRESH_PLACEHOLDER,
				  "expires_in", SHOWN_LIFETIME_S);
	static const char *const TEXTS[] = { "id_token", "scope", "account_id", NULL };
	for (const char *const *name = TEXTS; *name; name++)
		if (json_text(stored, *name)[0])
			json_object_set_new(shown, *name, json_string(json_text(stored, *name)));
	for (const char *const *name = OWNERS; *name; name++)
		if (json_text(stored, *name)[0])
			json_object_set_new(shown, *name,
					    json_loads(json_text(stored, *name), 0, NULL));
	return shown;
}

const char *tokens_error_code(const json_t *response)
{
	const json_t *error = json_object_get(response, "error");
	const char *code = json_string_value(error) ?: json_text(error, "code");
	size_t size = strspn(code, "abcdefghijklmnopqrstuvwxyz_");
	return code[size] || size > ERROR_CODE_BYTES_MAX ? "" : code;
}
