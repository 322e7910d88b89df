#include "policy/definition/variables.h"

#include <stdlib.h>
#include <strings.h>

#include "base/fd.h"
#include "base/path.h"
#include "policy/definition/merge.h"
#include "policy/definition/setting.h"
#include "policy/envfile.h"
#include "policy/inherit.h"
#include "policy/name.h"
#include "policy/paths.h"

/* With "@" or "\", parsers differ about the host. A quote would end a string in a `file`. */
#define URL_LETTERS NAME_LETTERS "-._~:/?[]!&()*+,;=%"

#define SETTINGS_BYTES_MAX MIB

/* Where agents keep their settings, in a profile's `keep` folders. */
static const char *const SETTINGS_FILES[] = { "settings.json", "config.toml", ".env",
					      "opencode.json", "opencode.jsonc" };

struct resolver {
	struct pool *pool;
	const struct policy *flags;
	const char *origin; /* the profile's */
	struct setting_list given;
	struct setting_list resolved; /* what the profile's secrets have become */
	struct strings claimed;       /* variables that other sources make secrets */
	struct strings secrets;       /* those that the profile does */
	struct strings base_urls;     /* variables that its secrets name as such */
	struct strings vendors;       /* the usual hosts of its keys */
	bool has_key;                 /* one of the profile's is set */
	bool has_real_key;            /* the user lets one in that has no usual host */
	struct strings opened;        /* the usual hosts of others that the user lets in */
	const char *stream;           /* an --env-file that can be read only once; or NULL */
};

static bool is_from_profile(const struct setting *setting, const char *name)
{
	return setting->source == SETTING_FROM_PROFILE && setting_has_name(setting, name);
}

static const char *name_in(struct resolver *in, const struct setting *setting)
{
	return pool_copy(in->pool, setting->value, strcspn(setting->value, "@="));
}

static void add(struct resolver *in, const char *option, const char *value)
{
	setting_list_add(in->pool, &in->resolved,
			 (struct setting){ option_find(option), value, in->origin,
					   .source = SETTING_FROM_PROFILE });
}

/* Whatever is wrong with the file is reported later, when the plan reads it. */
static const char *find_in_file(struct resolver *in, const char *typed, const char *prefix)
{
	AUTO_TEXT struct text text = { 0 };
	struct resolved file;
	struct strings items = { 0 };
	struct error ignored;
	if (paths_resolve(in->pool, in->flags, typed, &file, &ignored) == 0 &&
	    read_exact(AT_FDCWD, file.path, ENVFILE_BYTES_MAX, &text) == 0)
		envfile_parse(in->pool, text_string(&text), text.size, &items, &ignored);
	const char *value = NULL;
	for (size_t i = 0; i < items.count; i++)
		value = after_prefix(items.items[i], prefix) ?: value;
	return value;
}

/* For a profile's `NAME: $VARIABLE`, which is a second name for a secret; else NULL. */
static const char *aliased_name(const struct setting *setting)
{
	const char *value = setting->value + strcspn(setting->value, "=");
	return is_from_profile(setting, "env") ? after_prefix(value, "=$") : NULL;
}

/* In the plan's order: our environment, then --env-file, then --env. */
static struct variable look_up(struct resolver *in, const char *name)
{
	const char *prefix = pool_printf(in->pool, "%s=", name), *value;
	const struct setting *end = in->given.items + in->given.count;
	struct variable found = { getenv(name) };
	for (const struct setting *one = in->given.items; one < end; one++)
		if (setting_has_name(one, "env-file") && !paths_is_stream(one->value) &&
		    (value = find_in_file(in, one->value, prefix)))
			found = (struct variable){ value, one->value };
	for (const struct setting *one = in->given.items; one < end; one++) {
		bool is_own = is_from_profile(one, "env");
		value = same(one->value, name) && !is_own ? getenv(name)
							  : after_prefix(one->value, prefix);
		if (setting_has_name(one, "env") && value && !aliased_name(one))
			found = (struct variable){ value, .is_named = !is_own };
	}
	for (const struct setting *one = in->given.items; one < end; one++)
		if (setting_has_name(one, "secret-from") && after_prefix(one->value, prefix))
			found = (struct variable){ one->value }; /* it will have a value */
	if (found.value && !found.value[0])
		found.value = NULL;
	return found;
}

struct variable variables_look_up(struct pool *pool, const struct policy *flags,
				  const struct setting_list *all, const char *name)
{
	return look_up(&(struct resolver){ pool, flags, .given = *all }, name);
}

/* Returns the HOST[:PORT] of a URL that the broker can send a secret to; else NULL. */
static const char *secure_host(struct pool *pool, const char *url)
{
	struct target target;
	if (strncasecmp(url, "https://", strlen("https://")) != 0)
		return NULL;
	url += strlen("https://");
	if (!target_parse(url, strcspn(url, "/?"), &target) || target.host.is_address ||
	    host_is_localhost(&target.host))
		return NULL;
	return pool_string(pool, target_format(&target).text);
}

/* The URL goes in by its value, so that a lasting sandbox keeps the one that its rules are for. */
static int pass_base_url(struct resolver *in, const char *name, const struct variable *url,
			 struct error *err)
{
	if (!strings_add_new(in->pool, &in->base_urls, name) || !url->value)
		return 0;
	if (url->value[strspn(url->value, URL_LETTERS)] || !strstr(url->value, "://"))
		return refuse(err, "$%s is not a plain URL, such as https://HOST/PATH", name);
	if (!url->is_named)
		add(in, "env", pool_printf(in->pool, "%s=%s", name, url->value));
	return 0;
}

/* Replaces `*host`, with NULL if the key is to be no secret. */
static int follow_base_url(struct resolver *in, const char *key_name, const struct variable *key,
			   const char *url_name, const struct variable *url, const char **host,
			   struct error *err)
{
	*host = secure_host(in->pool, url->value);
	if (!*host && !key->is_named)
		return refuse(
			err,
			"$%s can't be kept secret, because $%s is not an https:// URL with a host's name. "
			"To let the command have the real key: --env %s",
			key_name, url_name, key_name);
	if (*host && url->file && !(key->file && same(key->file, url->file)))
		return refuse(
			err,
			"%s sets %s, but $%s is from elsewhere, and may not be meant for that "
			"host. If it is: --secret %s@%s",
			url->file, url_name, key_name, key_name, *host);
	return 0;
}

/* Whether the settings seem to set the base URL, or to use the key with one of their own. */
static bool names_a_gateway(char *text, const char *key_name, const char *url_name)
{
	bool has_key = false, has_url = false;
	for (const char *line; (line = strsep(&text, "\n"));) {
		line += strspn(line, " \t");
		if (line[0] == '#' || after_prefix(line, "//"))
			continue;
		if (strcasestr(line, url_name))
			return true;
		has_key |= strstr(line, key_name) != NULL;
		has_url |= strstr(line, "base_url") || strstr(line, "baseURL");
	}
	return has_key && has_url;
}

/* The agent's settings on the host choose no host for a secret, but may be what the key is for. */
static const char *find_gateway_settings(struct resolver *in, const char *key_name,
					 const char *url_name)
{
	for (size_t i = 0; i < in->given.count; i++) {
		const struct setting *keep = &in->given.items[i];
		const char *folder;
		if (!is_from_profile(keep, "keep") ||
		    paths_absolute(in->pool,
				   inherit_moved_path(in->pool, keep->value) ?: keep->value,
				   &folder, &(struct error){ 0 }) < 0)
			continue;
		for (size_t j = 0; j < COUNT_OF(SETTINGS_FILES); j++) {
			AUTO_TEXT struct text text = { 0 };
			const char *path = path_join(in->pool, folder, SETTINGS_FILES[j]);
			struct stat st;
			if (stat(path, &st) == 0 && S_ISREG(st.st_mode) &&
			    read_trusted(path, SETTINGS_BYTES_MAX, &text) == 0 &&
			    names_a_gateway(text.data, key_name, url_name))
				return path;
		}
	}
	return NULL;
}

static int check_default_host(struct resolver *in, const char *key_name, const char *url_name,
			      const char *host, struct error *err)
{
	const char *path = find_gateway_settings(in, key_name, url_name);
	if (!path)
		return 0;
	return refuse(err,
		      "%s names a base URL, so $%s may not be meant for "
		      "%s. Set $%s, or if it is: --secret %s@%s",
		      path, key_name, host, url_name, key_name, host);
}

static int resolve_secret(struct resolver *in, const struct setting *setting, struct error *err)
{
	const char *name = name_in(in, setting), *host = setting->value + strlen(name) + 1;
	const char *inside = after_prefix(host - 1, VARIABLES_BASE_URL_MARK), *url_name = NULL;
	struct variable key = look_up(in, name), url = { 0 };
	if (inside) {
		size_t size = strcspn(inside, ":}");
		const char *usual = after_prefix(inside + size, ":-");
		if (!env_name_is_valid(inside, size) ||
		    !(usual ? ends_with(usual, "}") : same(inside + size, "}")))
			return refuse(err,
				      "secret: write KEY@${BASE_URL} or KEY@${BASE_URL:-HOST}");
		url_name = pool_copy(in->pool, inside, size);
		host = usual ? pool_copy(in->pool, usual, strlen(usual) - 1) : NULL;
		url = look_up(in, url_name);
		if (pass_base_url(in, url_name, &url, err) < 0)
			return err->code;
	}
	const char *vendor = host ? pool_copy(in->pool, host, strcspn(host, ":")) : NULL;
	if (vendor)
		strings_add_new(in->pool, &in->vendors, vendor);
	if (!key.value && (host || url.value) && in->stream && in->claimed.count == 0) {
		const char *example = url.value ? secure_host(in->pool, url.value) : host;
		return refuse(
			err,
			"a key in --env-file %s would get in unseen. Say which is there, as in "
			"--secret %s@%s, or give the file by its name",
			in->stream, name, example ?: "HOST");
	}
	in->has_key |= key.value != NULL;
	if (!key.value || strings_have(&in->claimed, name))
		return 0;
	if (url.value && follow_base_url(in, name, &key, url_name, &url, &host, err) < 0)
		return err->code;
	if (url_name && !url.value && host && check_default_host(in, name, url_name, host, err) < 0)
		return err->code;
	if (host) {
		strings_add(in->pool, &in->secrets, name);
		add(in, "secret", pool_printf(in->pool, "%s@%s", name, host));
	} else if (vendor) {
		strings_add(in->pool, &in->opened, vendor);
	} else {
		in->has_real_key |= key.is_named || key.file;
	}
	return 0;
}

static bool is_secret(const struct resolver *in, const char *name)
{
	return strings_have(&in->secrets, name) || strings_have(&in->claimed, name);
}

/* A secret allows its own host. With none, the user may be about to log in there. */
static void allow_gateways(struct resolver *in)
{
	if (in->secrets.count + in->claimed.count > 0)
		return;
	for (size_t i = 0; i < in->base_urls.count; i++) {
		struct variable url = look_up(in, in->base_urls.items[i]);
		const char *host = url.value && !url.file ? secure_host(in->pool, url.value) : NULL;
		if (host)
			add(in, "allow",
			    pool_printf(in->pool, "%s%s", host, strchr(host, ':') ? "" : ":443"));
	}
}

static bool has_secret_for(struct resolver *in, const struct setting_list *list, const char *host)
{
	for (const struct setting *one = list->items; one < list->items + list->count; one++) {
		const char *rest = after_prefix(strchrnul(one->value, '@'), "@");
		if (setting_has_name(one, "secret") &&
		    !(list == &in->given && is_from_profile(one, "secret")) && rest &&
		    strcspn(rest, ":") == strlen(host) && !strncasecmp(rest, host, strlen(host)))
			return true;
	}
	return false;
}

/*
 * A vendor's host that has no secret in this run would take an attacker's key. It is left open only
 * where the user's own is inside: one that they let in, or a login that hutch doesn't hold.
 */
static void guard_vendors(struct resolver *in)
{
	const struct setting *login = merge_find(&in->given, "login");
	bool has_login = login && !same(login->value, "none");
	if (!has_login && !in->has_key)
		return;
	for (size_t i = 0; i < in->vendors.count; i++) {
		const char *host = in->vendors.items[i];
		if (has_secret_for(in, &in->resolved, host) || has_secret_for(in, &in->given, host))
			continue;
		bool is_open = in->has_real_key || strings_have(&in->opened, host);
		add(in, is_open ? "any-credential" : "no-credential", host);
	}
}

static bool is_needed(struct resolver *in, const struct setting *env)
{
	const char *name = name_in(in, env), *aliased = aliased_name(env);
	if (aliased)
		return is_secret(in, aliased) && !is_secret(in, name) && !look_up(in, name).value;
	if (strchr(env->value, '='))
		return true;
	struct variable variable = look_up(in, name);
	return variable.value && !variable.file;
}

/* For a program that takes its base URL from a file. */
static const char *fill_in_urls(struct resolver *in, const char *text)
{
	for (size_t i = 0; i < in->base_urls.count; i++) {
		AUTO_TEXT struct text filled = { 0 };
		const char *name = in->base_urls.items[i];
		text_put_replacing(&filled, text, pool_printf(in->pool, "${%s}", name),
				   look_up(in, name).value ?: "", SIZE_MAX);
		text = pool_text(in->pool, &filled);
	}
	return text;
}

int variables_resolve(struct pool *pool, const struct policy *flags, const char *origin,
		      struct setting_list *all, struct error *err)
{
	struct resolver in = { pool, flags, origin, *all };
	const struct setting *end = all->items + all->count;
	for (const struct setting *one = all->items; one < end; one++) {
		if (setting_has_name(one, "secret") && !is_from_profile(one, "secret"))
			strings_add(pool, &in.claimed, name_in(&in, one));
		if (setting_has_name(one, "env-file") && paths_is_stream(one->value))
			in.stream = one->value;
	}

	for (const struct setting *one = all->items; one < end; one++)
		if (is_from_profile(one, "secret") && resolve_secret(&in, one, err) < 0)
			return error_prefix(err, "%s", origin);
	allow_gateways(&in);
	guard_vendors(&in);

	/* What has come of the secrets takes the place of the first. */
	struct setting_list kept = { 0 };
	for (const struct setting *one = all->items; one < end; one++) {
		struct setting setting = *one;
		if (is_from_profile(one, "file"))
			setting.value = fill_in_urls(&in, one->value);
		if (is_from_profile(one, "secret")) {
			for (size_t i = 0; i < in.resolved.count; i++)
				setting_list_add(pool, &kept, in.resolved.items[i]);
			in.resolved.count = 0;
		} else if (!is_from_profile(one, "env") || is_needed(&in, one)) {
			setting_list_add(pool, &kept, setting);
		}
	}
	*all = kept;
	return pool_check(pool, err);
}
