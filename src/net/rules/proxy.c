#include "net/rules/proxy.h"

#include <ctype.h>
#include <stdlib.h>
#include <strings.h>

#include "base/cursor.h"
#include "base/percent.h"

#define BLANKS " \t\r\n"
#define SEPARATORS "," BLANKS
#define PORT_SOCKS 1080

/* The first is for a URL that names none. */
static const struct scheme {
	const char *prefix;
	enum proxy_kind kind;
	uint16_t port;
	bool wants_address;
} SCHEMES[] = {
	{ "http://", PROXY_HTTP, PORT_HTTP },
	{ "https://", PROXY_HTTPS, PORT_HTTPS },
	{ "socks4://", PROXY_SOCKS4, PORT_SOCKS, true },
	{ "socks4a://", PROXY_SOCKS4, PORT_SOCKS },
	{ "socks5://", PROXY_SOCKS5, PORT_SOCKS, true },
	{ "socks5h://", PROXY_SOCKS5, PORT_SOCKS },
	{ "socks://", PROXY_SOCKS5, PORT_SOCKS }, /* as GNOME writes it */
};

const char *proxy_variable(enum proxy_use use)
{
	static const char *const NAMES[][5] = {
		[PROXY_FOR_HTTPS] = { "https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY" },
		[PROXY_FOR_HTTP] = { "http_proxy", "HTTP_PROXY", "all_proxy", "ALL_PROXY" },
		[PROXY_EXCEPTIONS] = { "no_proxy", "NO_PROXY" },
	};
	const char *const *name = NAMES[use];
	while (*name && !(getenv(*name) ?: "")[0])
		name++;
	return *name;
}

/* Returns NULL if the result would hold a NUL. */
static const char *unescape(struct pool *pool, const char *text, size_t size)
{
	AUTO_TEXT struct text out = { 0 };
	percent_decode(text, size, &out);
	return strlen(text_string(&out)) == out.size ? pool_text(pool, &out) : NULL;
}

static int read_login(struct pool *pool, const char *login, size_t size, struct proxy *proxy,
		      struct error *err)
{
	size_t user_size = min_u64(strcspn(login, ":"), size),
	       skipped = min_u64(user_size + 1, size);
	proxy->user = unescape(pool, login, user_size);
	proxy->password = unescape(pool, login + skipped, size - skipped);
	if (!proxy->user || !proxy->password)
		return refuse(err, "its user or password has %%00 in it");
	if (proxy_is_socks(proxy) && (strlen(proxy->user) > PROXY_SOCKS_LOGIN_BYTES_MAX ||
				      strlen(proxy->password) > PROXY_SOCKS_LOGIN_BYTES_MAX))
		return refuse(err, "SOCKS takes no user or password of more than %d bytes",
			      PROXY_SOCKS_LOGIN_BYTES_MAX);
	proxy->credentials = pool_printf(pool, "%s:%s", proxy->user, proxy->password);
	return 0;
}

/* Moves past it. */
static const struct scheme *read_scheme(const char **url)
{
	for (const struct scheme *scheme = SCHEMES; scheme < SCHEMES + COUNT_OF(SCHEMES);
	     scheme++) {
		if (strncasecmp(*url, scheme->prefix, strlen(scheme->prefix)) == 0) {
			*url += strlen(scheme->prefix);
			return scheme;
		}
	}
	return strstr(*url, "://") ? NULL : SCHEMES;
}

int proxy_parse(struct pool *pool, const char *url, struct proxy *proxy, struct error *err)
{
	*proxy = (struct proxy){ 0 };
	if (strlen(url) > PROXY_URL_BYTES_MAX)
		return refuse(err, "it has more than %d bytes", PROXY_URL_BYTES_MAX);
	url += strspn(url, BLANKS);
	const struct scheme *scheme = read_scheme(&url);
	if (!scheme)
		return refuse(err,
			      "its scheme is not http, https, socks5, socks5h, socks4 or socks4a");
	proxy->kind = scheme->kind;
	proxy->wants_address = scheme->wants_address;

	const char *login_end = strrchr(url, '@'), *host = login_end ? login_end + 1 : url;
	if (login_end && read_login(pool, url, (size_t)(login_end - url), proxy, err) < 0)
		return err->code;
	size_t size = strcspn(host, "/");
	while (size > 0 && strchr(BLANKS, host[size - 1]))
		size--;
	if (!target_parse(host, size, &proxy->target))
		return refuse(err, "it is not of the form %s[USER:PASSWORD@]HOST:PORT",
			      scheme->prefix);
	proxy->target.port = proxy->target.port ?: scheme->port;
	return pool_check(pool, err);
}

const char *proxy_url(struct pool *pool, const struct proxy *proxy)
{
	const struct scheme *scheme = SCHEMES;
	while (scheme->kind != proxy->kind || scheme->wants_address != proxy->wants_address)
		scheme++;
	return pool_printf(pool, "%s%s", scheme->prefix, target_format(&proxy->target).text);
}

/* As curl reads it: a name also stands for those beneath it, with or without a leading dot. */
static bool entry_lists(struct pool *pool, const char *entry, const struct target *target)
{
	struct rule rule;
	struct error ignored;
	if (same(entry, "*"))
		return true;
	if (rule_parse(pool, entry + strspn(entry, "*."), &rule, &ignored) < 0 ||
	    !rule_denies_port(&rule, target->port))
		return false;
	if (rule.kind != RULE_NAME || rule_names(&rule, &target->host))
		return rule_names(&rule, &target->host);
	rule.kind = RULE_WILDCARD;
	return rule_names(&rule, &target->host);
}

bool proxy_is_bypassed(const char *list, const struct target *target)
{
	AUTO_POOL struct pool pool = { 0 };
	while (*(list += strspn(list, SEPARATORS))) {
		size_t size = strcspn(list, SEPARATORS);
		if (entry_lists(&pool, pool_copy(&pool, list, size), target))
			return true;
		list += size;
	}
	return false;
}
