#include "net/rules/proxy.h"

#include <ctype.h>
#include <strings.h>

#include "base/cursor.h"

#define SEPARATORS ", \t"

static const char *unescape(struct pool *pool, const char *text, size_t size)
{
	AUTO_TEXT struct text out = { 0 };
	for (size_t i = 0; i < size; i++) {
		char byte = text[i];
		if (byte == '%' && size - i > 2 && isxdigit((unsigned char)text[i + 1]) &&
		    isxdigit((unsigned char)text[i + 2])) {
			byte = (char)(hex_value(text[i + 1]) * 16 + hex_value(text[i + 2]));
			i += 2;
		}
		text_add(&out, &byte, 1);
	}
	text_put(&out, memchr(text, ':', size) ? "" : ":");
	return pool_text(pool, &out);
}

int proxy_parse(struct pool *pool, const char *url, struct proxy *proxy, struct error *err)
{
	*proxy = (struct proxy){ 0 };
	if (strlen(url) > PROXY_URL_BYTES_MAX)
		return refuse(err, "it has more than %d bytes", PROXY_URL_BYTES_MAX);
	if (strncasecmp(url, "http://", strlen("http://")) == 0)
		url += strlen("http://");
	else if (strstr(url, "://"))
		return refuse(err, "hutch can chain only through an http:// proxy");

	const char *user_end = strrchr(url, '@'), *host = user_end ? user_end + 1 : url;
	if (user_end)
		proxy->credentials = unescape(pool, url, (size_t)(user_end - url));
	if (!target_parse(host, strcspn(host, "/"), &proxy->target))
		return refuse(err, "it is not of the form http://[USER:PASSWORD@]HOST:PORT");
	if (proxy->target.port == 0)
		proxy->target.port = PORT_HTTP;
	return pool_check(pool, err);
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
