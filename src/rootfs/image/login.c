#include "rootfs/image/login.h"

#include <strings.h>

#include "base/base64.h"
#include "rootfs/image/document.h"
#include "store/image_name.h"

#define HELPER_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-"

const char *login_server(const char *registry)
{
	return same(registry, IMAGE_DEFAULT_REGISTRY) ? "https://index.docker.io/v1/" : registry;
}

/* A key may be a URL. One with a path of its own is Podman's, for some repositories only. */
static bool is_key_of(const char *key, const char *registry)
{
	const char *host = after_prefix(key, "https://") ?: after_prefix(key, "http://") ?: key;
	if (same(registry, IMAGE_DEFAULT_REGISTRY))
		host = after_prefix(host, "index.") ?: after_prefix(host, "registry-1.") ?: host;
	size_t size = strlen(registry);
	return strncasecmp(host, registry, size) == 0 &&
	       (!host[size] || (host[size] == '/' && (strstr(key, "://") || !host[size + 1])));
}

static const json_t *find_entry(json_t *map, const char *registry)
{
	const char *key;
	json_t *value = json_object_get(map, login_server(registry));
	if (value)
		return value;
	json_object_foreach (map, key, value)
		if (is_key_of(key, registry))
			return value;
	return NULL;
}

static json_t *parse_object(const struct text *text, struct error *err)
{
	json_error_t problem;
	json_t *object = json_loadb(text_string(text), text->size, 0, &problem);
	if (json_is_object(object))
		return object;
	if (object)
		refuse(err, "it is not a JSON object");
	else if (after_prefix(text_string(text), "\xef\xbb\xbf"))
		refuse(err, "it begins with a byte order mark, which JSON does not allow");
	else
		refuse(err, "it is not valid JSON, at line %d", problem.line);
	json_decref(object);
	return NULL;
}

static int read_entry(struct pool *pool, const json_t *entry, struct login *login,
		      struct error *err)
{
	const char *auth = json_text(entry, "auth"), *token = json_text(entry, "identitytoken");
	AUTO_TEXT struct text pair = { 0 };
	if (auth[0] && (!base64_decode(auth, strlen(auth), &pair) ||
			!strchr(text_string(&pair), ':') || strlen(pair.data) != pair.size))
		return refuse(err, "the registry's \"auth\" is not USER:PASSWORD in base64");
	if (!auth[0] && json_text(entry, "username")[0])
		text_printf(&pair, "%s:%s", json_text(entry, "username"),
			    json_text(entry, "password"));
	login->pair = pair.size > 0 ? pool_text(pool, &pair) : NULL;
	login->refresh_token = token[0] ? pool_string(pool, token) : NULL;
	return pool_check(pool, err);
}

int login_parse_config(struct pool *pool, const struct text *text, const char *registry,
		       struct login *login, struct error *err)
{
	*login = (struct login){ 0 };
	if (strspn(text_string(text), " \t\r\n") == text->size)
		return 0;
	AUTO_JSON json_t *config = parse_object(text, err);
	if (!config)
		return err->code;
	const char *helper =
		json_string_value(find_entry(json_object_get(config, "credHelpers"), registry))
			?: json_text(config, "credsStore");
	if (helper[strspn(helper, HELPER_LETTERS)])
		return refuse(
			err,
			"the name of a credential helper is letters, digits, '.', '_' and '-'");
	login->helper = helper[0] ? pool_string(pool, helper) : NULL;
	return read_entry(pool, find_entry(json_object_get(config, "auths"), registry), login, err);
}

int login_parse_answer(struct pool *pool, const struct text *text, struct login *login,
		       struct error *err)
{
	AUTO_JSON json_t *answer = parse_object(text, err);
	if (!answer)
		return err->code;
	const char *user = json_text(answer, "Username"), *secret = json_text(answer, "Secret");
	if (secret[0] && same(user, "<token>"))
		*login = (struct login){ .refresh_token = pool_string(pool, secret) };
	else if (secret[0])
		*login = (struct login){ .pair = pool_printf(pool, "%s:%s", user, secret) };
	return pool_check(pool, err);
}
