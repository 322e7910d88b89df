/* The launcher's proxy, as its environment names it. */
#pragma once

#include "net/rules/rule.h"

#define PROXY_URL_BYTES_MAX 2048

#define PROXY_SOCKS_LOGIN_BYTES_MAX 255 /* for the user, and for the password */

enum proxy_kind {
	PROXY_HTTP,
	PROXY_HTTPS,
	PROXY_SOCKS4,
	PROXY_SOCKS5,
};

struct proxy {
	struct target target; /* a port of 0: there is no proxy */
	enum proxy_kind kind;
	bool wants_address;          /* in place of the host's name, if that is known here */
	const char *user, *password; /* or both NULL */
	const char *credentials;     /* USER:PASSWORD, or NULL */
};

static inline bool proxy_is_socks(const struct proxy *proxy)
{
	return proxy->kind == PROXY_SOCKS4 || proxy->kind == PROXY_SOCKS5;
}

enum proxy_use {
	PROXY_FOR_HTTPS, /* and for all else that is not plain HTTP */
	PROXY_FOR_HTTP,
	PROXY_EXCEPTIONS,
};

/* The name of the variable in our environment that gives it; or NULL. */
const char *proxy_variable(enum proxy_use use);

/* [SCHEME://][USER:PASSWORD@]HOST[:PORT][/]. An error never repeats the URL. */
int proxy_parse(struct pool *pool, const char *url, struct proxy *proxy, struct error *err);

/* SCHEME://HOST:PORT, as libcurl reads it. That knows fewer forms than proxy_parse() does. */
const char *proxy_url(struct pool *pool, const struct proxy *proxy);

/* Whether the value of NO_PROXY lists the target. Entries that mean nothing are passed over. */
bool proxy_is_bypassed(const char *list, const struct target *target);
