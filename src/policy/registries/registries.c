#include "policy/registries/registries.h"

#include <ctype.h>
#include <stdlib.h>
#include <strings.h>

#include "base/base64.h"
#include "base/fd.h"
#include "base/path.h"
#include "base/percent.h"
#include "net/rules/lent.h"
#include "policy/paths.h"

#define REGISTRIES_MAX 128

/* A shorter password would turn up in packages by chance, and be overwritten there. */
#define PASSWORD_BYTES_MIN 8

/* A user's name of this length may be the token, and the broker would take it for a stranger's. */
#define SECRET_USER_BYTES_MIN 20

static const char *variable(const char *name)
{
	const char *value = getenv(name);
	return value && value[0] ? value : NULL;
}

/* `path` may be relative to the home folder. Returns where it is, or NULL if it is not read. */
static const char *read_file(struct registry_reader *in, const char *path, syntax_reader *read,
			     struct entries *entries)
{
	AUTO_TEXT struct text text = { 0 };
	struct resolved file;
	if (resolve_from(in->pool, in->home, after_prefix(path, "~/") ?: path, &file) < 0 ||
	    path_holder(file.path, &in->ignored) || resolved_link_in(&file, &in->ignored) ||
	    read_exact(AT_FDCWD, file.path, SYNTAX_BYTES_MAX, &text) < 0)
		return NULL;
	read(in->pool, text_string(&text), entries);
	return file.path;
}

static const char *config_path(struct registry_reader *in, const char *name)
{
	return path_join(in->pool,
			 paths_xdg_folder(in->pool, in->home, "XDG_CONFIG_HOME", ".config"), name);
}

/* It goes into files and lists of words. */
static bool is_plain(const char *text)
{
	for (; *text; text++)
		if (!isgraph((unsigned char)*text) || strchr("\"'\\#;", *text))
			return false;
	return true;
}

static const char *decoded(struct pool *pool, const char *text, size_t size)
{
	AUTO_TEXT struct text plain = { 0 };
	percent_decode(text, size, &plain);
	return size > 0 ? pool_text(pool, &plain) : NULL;
}

/* Only a URL that a secret can be sent to: HTTPS, and a host's name. */
static bool read_url(struct pool *pool, const char *url, struct registry *registry)
{
	if (strncasecmp(url, "https://", strlen("https://")) != 0)
		return false;
	url += strlen("https://");
	const char *at = memrchr(url, '@', strcspn(url, "/?#"));
	if (at) {
		const char *colon = memchr(url, ':', (size_t)(at - url)) ?: at;
		registry->login[LOGIN_USER] = decoded(pool, url, (size_t)(colon - url));
		registry->login[LOGIN_PASSWORD] =
			decoded(pool, colon + 1, excess((size_t)(at - colon), 1));
		registry->is_in_url = true;
	}
	registry->location = url = at ? at + 1 : url;
	if (!is_plain(url) || strchr(url, '?') || !is_plain(registry->name ?: "") ||
	    !target_parse(url, strcspn(url, "/"), &registry->target))
		return false;
	registry->target.port = registry->target.port ?: PORT_HTTPS;
	return !registry->target.host.is_address && !host_is_localhost(&registry->target.host);
}

static const char *named_variable(struct pool *pool, const char *prefix, const char *name,
				  const char *suffix)
{
	char *whole = (char *)pool_printf(pool, "%s%s%s", prefix, name, suffix);
	for (char *at = whole; *at; at++)
		*at = (char)(isalnum((unsigned char)*at) ? toupper((unsigned char)*at) : '_');
	return whole;
}

/* One for each value that a host has. */
static const char *choose_variable(struct registry_reader *in, const struct registry *registry,
				   const char *value)
{
	const char *name = named_variable(in->pool, LENT_PREFIX, registry->target.host.name, "");
	struct strings taken = { 0 };
	for (const struct registry *one = in->found.items; one <= registry; one++) {
		for (enum login_part part = 0; part < LOGIN_PART_COUNT; part++) {
			if (!one->variables[part])
				continue;
			if (same(one->login[part], value) &&
			    same(one->target.host.name, registry->target.host.name))
				return one->variables[part];
			strings_add(in->pool, &taken, one->variables[part]);
		}
	}
	const char *chosen = name;
	for (size_t number = 2; !in->pool->failed && strings_have(&taken, chosen); number++)
		chosen = pool_printf(in->pool, "%s_%zu", name, number);
	return chosen;
}

static void add(struct registry_reader *in, struct registry registry)
{
	struct registries *found = &in->found;
	struct registry *items =
		found->count < REGISTRIES_MAX
			? pool_grow(in->pool, found->items, found->count, sizeof(*items))
			: NULL;
	if (!items)
		return;
	found->items = items;
	struct registry *added = &items[found->count++];
	*added = registry;

	const char *user = registry.login[LOGIN_USER] ?: "",
		   *password = registry.login[LOGIN_PASSWORD];
	bool is_user_secret = strlen(user) >= SECRET_USER_BYTES_MIN && !strchr(user, '@');
	struct error err;
	if (password && strlen(password) < PASSWORD_BYTES_MIN)
		added->problem = "it is too short to be kept out of replies";
	else if (!is_plain(user) || (password && network_check_secret(password, &err) < 0) ||
		 (is_user_secret && network_check_secret(user, &err) < 0))
		added->problem = "it is too long, or has a character that can't be passed on";
	if (password && !added->problem)
		added->variables[LOGIN_PASSWORD] = choose_variable(in, added, password);
	if (is_user_secret && !added->problem)
		added->variables[LOGIN_USER] = choose_variable(in, added, user);
}

/* Replaces each ${NAME}, and each ${NAME?}, which need not be set. */
static const char *expand(struct pool *pool, const char *text, const char **problem)
{
	AUTO_TEXT struct text out = { 0 };
	for (const char *start, *end; (start = strstr(text, "${")) && (end = strchr(start, '}'));
	     text = end + 1) {
		const char *name = pool_copy(pool, start + 2, strcspn(start + 2, "?}"));
		if (!variable(name) && end[-1] != '?')
			*problem = pool_printf(pool, "$%.64s is not set", name);
		text_add(&out, text, (size_t)(start - text));
		if (out.size <= SYNTAX_BYTES_MAX)
			text_put(&out, variable(name) ?: "");
	}
	text_put(&out, text);
	return pool_text(pool, &out);
}

static const char *npm_value(struct pool *pool, const struct entries *entries,
			     struct registry *login, const char *key)
{
	const char *value = entries_find(entries, "", pool_printf(pool, "%s:%s", login->name, key));
	value = value ? expand(pool, value, &login->problem) : "";
	return value[0] ? value : NULL;
}

/* A login's key has no scheme, so the registries that it is for tell. */
static bool is_only_for_http(const struct entries *entries, const char *name)
{
	bool has_http = false;
	size_t size = strlen("//") + strcspn(name + strlen("//"), "/");
	for (const struct entry *at = entries->items; at < entries->items + entries->count; at++) {
		const char *rest = ends_with(at->key, "registry") ? strstr(at->value, "//") : NULL;
		if (!rest || strncasecmp(rest, name, size) != 0 || !strchr("/", rest[size]))
			continue;
		if (strncasecmp(at->value, "http:", strlen("http:")) != 0)
			return false;
		has_http = true;
	}
	return has_http;
}

/* In npm's order of preference. */
static void add_npm_login(struct registry_reader *in, const struct entries *entries,
			  struct registry login)
{
	struct pool *pool = in->pool;
	if (!read_url(pool, pool_printf(pool, "https:%s", login.name), &login) || login.is_in_url)
		return;
	const char *token = npm_value(pool, entries, &login, login.token_key = "_authToken")
				    ?: npm_value(pool, entries, &login, login.token_key = "_auth");
	const char *encoded = token ? NULL : npm_value(pool, entries, &login, "_password");
	AUTO_TEXT struct text password = { 0 };
	if (encoded && !base64_decode(encoded, strlen(encoded), &password)) {
		login.problem = "its _password is not base64";
	} else if (encoded) {
		login.login[LOGIN_USER] = npm_value(pool, entries, &login, "username");
		token = login.login[LOGIN_USER] ? pool_text(pool, &password) : NULL;
	}
	login.login[LOGIN_PASSWORD] = token;
	if (token && is_only_for_http(entries, login.name))
		login.problem =
			"its registry has an http:// URL, and a secret goes only over HTTPS";
	add(in, login);
}

static void find_npm(struct registry_reader *in)
{
	struct pool *pool = in->pool;
	struct entries entries = { 0 };
	const char *path = variable("npm_config_userconfig") ?: variable("NPM_CONFIG_USERCONFIG");
	const char *origin = read_file(in, path ?: ".npmrc", syntax_read_npmrc, &entries);
	const char *url = variable("npm_config_registry") ?: variable("NPM_CONFIG_REGISTRY");
	if (url && origin)
		entries_add(pool, &entries, (struct entry){ "", "registry", url });
	for (size_t i = 0; i < entries.count; i++)
		entries.items[i].key = expand(pool, entries.items[i].key, &(const char *){ NULL });

	struct strings seen = { 0 };
	for (const struct entry *at = entries.items; at < entries.items + entries.count; at++) {
		const char *colon = strrchr(at->key, ':');
		struct registry registry = { REGISTRY_NPM, at->key, origin };
		if (at->section[0])
			continue;
		if (after_prefix(at->key, "//") && colon) {
			const char *name = pool_copy(pool, at->key, (size_t)(colon - at->key));
			if (strings_add_new(pool, &seen, name))
				add_npm_login(
					in, &entries,
					(struct registry){ REGISTRY_NPM_LOGIN, name, origin });
		} else if (same(colon && at->key[0] == '@' ? colon + 1 : at->key, "registry") &&
			   entries_find(&entries, "", at->key) == at->value &&
			   read_url(pool, expand(pool, at->value, &registry.problem), &registry)) {
			add(in, registry);
		}
	}
}

/* The first entry for the host that has a password, and no other user than the URL's. */
static void take_netrc_login(struct registry_reader *in, struct registry *index)
{
	struct entries netrc = { 0 };
	const char *origin =
		read_file(in, variable("NETRC") ?: ".netrc", syntax_read_netrc, &netrc);
	const struct entry *end = netrc.items + netrc.count;
	for (const struct entry *password = netrc.items; password < end; password++) {
		if (!same(password->section, index->target.host.name) ||
		    !same(password->key, "password"))
			continue;
		const char *user = NULL, *wanted = index->login[LOGIN_USER];
		for (const struct entry *at = netrc.items; at < end; at++)
			if (at->table == password->table &&
			    (same(at->key, "login") || same(at->key, "user")))
				user = at->value;
		if (wanted && !same(wanted, user ?: ""))
			continue;
		index->login[LOGIN_USER] = user;
		index->login[LOGIN_PASSWORD] = password->value;
		index->origin = origin;
		return;
	}
}

static void add_index(struct registry_reader *in, struct registry index, const char *url)
{
	struct pool *pool = in->pool;
	size_t name_size = strcspn(url, "=:");
	if (index.kind == REGISTRY_UV && url[name_size] == '=') {
		index.name = pool_copy(pool, url, name_size);
		url += name_size + 1;
	}
	if (!read_url(pool, url, &index))
		return;
	const char *name = named_variable(pool, "UV_INDEX_", index.name ?: "", "_PASSWORD");
	if (index.name && variable(name)) {
		index.login[LOGIN_USER] =
			variable(named_variable(pool, "UV_INDEX_", index.name, "_USERNAME"));
		index.login[LOGIN_PASSWORD] = variable(name);
		index.origin = pool_printf(pool, "$%s", name);
		index.is_in_url = true;
	}
	if (!index.login[LOGIN_PASSWORD])
		take_netrc_login(in, &index);
	add(in, index);
}

static void add_indexes(struct registry_reader *in, struct registry index, const char *urls)
{
	for (size_t size; urls && *(urls += strspn(urls, " \t\n")); urls += size)
		add_index(in, index, pool_copy(in->pool, urls, size = strcspn(urls, " \t\n")));
}

/* Returns whether the variable is set. */
static bool add_indexes_from(struct registry_reader *in, struct registry index, const char *name)
{
	index.origin = pool_printf(in->pool, "$%s", name);
	add_indexes(in, index, variable(name));
	return variable(name);
}

/* A variable beats [install], which beats [global]. Within each, a later file beats an earlier. */
static void find_pip_setting(struct registry_reader *in, enum registry_rank rank, const char *key,
			     const char *name)
{
	const char *paths[] = { "/etc/pip.conf", ".pip/pip.conf", config_path(in, "pip/pip.conf"),
				variable("PIP_CONFIG_FILE") };
	struct registry index = { REGISTRY_PIP, .rank = rank };
	if (add_indexes_from(in, index, name) ||
	    same(paths[COUNT_OF(paths) - 1] ?: "", "/dev/null"))
		return;
	const char *urls = NULL;
	for (size_t i = COUNT_OF(paths); i-- > 0;) {
		struct entries entries = { 0 };
		const char *origin =
			paths[i] ? read_file(in, paths[i], syntax_read_pip, &entries) : NULL;
		const char *own = entries_find(&entries, "install", key);
		if (own || !urls) {
			urls = own ?: entries_find(&entries, "global", key);
			index.origin = origin;
		}
		if (own)
			break;
	}
	add_indexes(in, index, urls);
}

static void add_uv_table(struct registry_reader *in, const struct entries *entries,
			 const struct entry *url, const char *origin)
{
	struct registry index = { REGISTRY_UV, .origin = origin };
	for (const struct entry *at = entries->items; at < entries->items + entries->count; at++) {
		bool is_true = at->table == url->table && same(at->value, "true");
		if (at->table == url->table && same(at->key, "name"))
			index.name = at->value;
		if (is_true && same(at->key, "explicit"))
			index.rank = REGISTRY_EXPLICIT;
		if (is_true && same(at->key, "default") && index.rank == REGISTRY_EXTRA)
			index.rank = REGISTRY_DEFAULT;
	}
	add_index(in, index, url->value);
}

/* What takes precedence comes first. */
static void find_uv(struct registry_reader *in)
{
	struct registry usual = { REGISTRY_UV, .rank = REGISTRY_DEFAULT }, extra = { REGISTRY_UV };
	add_indexes_from(in, usual, "UV_DEFAULT_INDEX");
	add_indexes_from(in, usual, "UV_INDEX_URL");
	add_indexes_from(in, extra, "UV_INDEX");
	add_indexes_from(in, extra, "UV_EXTRA_INDEX_URL");

	struct entries entries = { 0 };
	usual.origin = extra.origin =
		read_file(in, variable("UV_CONFIG_FILE") ?: config_path(in, "uv/uv.toml"),
			  syntax_read_toml, &entries);
	for (const struct entry *at = entries.items; at < entries.items + entries.count; at++) {
		bool is_top = !at->section[0] || same(at->section, "pip");
		if (is_top && (same(at->key, "index-url") || same(at->key, "extra-index-url")))
			add_index(in, same(at->key, "index-url") ? usual : extra, at->value);
		if (same(at->section, "index") && same(at->key, "url"))
			add_uv_table(in, &entries, at, usual.origin);
	}
}

/* The name without ".toml" is the older one. */
static const char *read_cargo_file(struct registry_reader *in, const char *name,
				   struct entries *entries)
{
	const char *path = path_join(in->pool, variable("CARGO_HOME") ?: ".cargo", name);
	return read_file(in, path, syntax_read_toml, entries)
		       ?: read_file(in, pool_printf(in->pool, "%s.toml", path), syntax_read_toml,
				    entries);
}

static void find_cargo(struct registry_reader *in)
{
	struct entries config = { 0 }, logins = { 0 };
	const char *config_origin = read_cargo_file(in, "config", &config);
	const char *login_origin = read_cargo_file(in, "credentials", &logins);
	for (const struct entry *at = config.items; at < config.items + config.count; at++) {
		struct registry registry = { REGISTRY_CARGO,
					     after_prefix(at->section, "registries.") };
		if (!registry.name || !same(at->key, "index") ||
		    !read_url(in->pool, after_prefix(at->value, "sparse+") ?: "", &registry) ||
		    registry.is_in_url)
			continue;
		const char *name = registry_cargo_variable(in->pool, &registry, "TOKEN");
		const char *token = entries_find(&logins, at->section, "token");
		registry.origin = token ? login_origin : config_origin;
		if (variable(name))
			registry.origin = pool_printf(in->pool, "$%s", name);
		registry.login[LOGIN_PASSWORD] =
			variable(name) ?: token ?: entries_find(&config, at->section, "token");
		add(in, registry);
	}
}

const char *registry_cargo_variable(struct pool *pool, const struct registry *registry,
				    const char *key)
{
	return named_variable(pool, "CARGO_REGISTRIES_", registry->name,
			      pool_printf(pool, "_%s", key));
}

void registries_find(struct registry_reader *in)
{
	find_npm(in);
	find_pip_setting(in, REGISTRY_DEFAULT, "index-url", "PIP_INDEX_URL");
	find_pip_setting(in, REGISTRY_EXTRA, "extra-index-url", "PIP_EXTRA_INDEX_URL");
	find_uv(in);
	find_cargo(in);
}
