#include "net/rules/rule.h"

#include <ctype.h>
#include <strings.h>

#define BLANKS " \t\r\n"
#define V4_BITS 32

static const struct scheme {
	const char *name;
	uint16_t port; /* 0: as if none were said */
	bool has_paths;
} SCHEMES[] = {
	{ "http", 0, true },
	{ "ws", 0, true },
	{ "https", PORT_HTTPS, true },
	{ "wss", PORT_HTTPS, true },
	{ "ssh", PORT_SSH, false },
	{ "git+ssh", PORT_SSH, false },
	{ "git+https", PORT_HTTPS, true },
	{ "git", 9418, false },
};

static const char *const METHODS[] = {
	"GET",    "HEAD",     "POST",      "PUT",   "PATCH", "DELETE", "OPTIONS",
	"QUERY",  "PROPFIND", "PROPPATCH", "MKCOL", "COPY",  "MOVE",   "LOCK",
	"UNLOCK", "REPORT",   "SEARCH",    "PURGE", NULL,
};

static int read_methods(struct pool *pool, char *list, struct rule *rule, struct error *err)
{
	for (char *method; (method = strsep(&list, ",|" BLANKS));) {
		for (char *at = method; *at; at++)
			*at = (char)toupper((unsigned char)*at);
		if (method[0] && !listed(METHODS, method))
			return refuse(
				err,
				"%.64s is not an HTTP method. Give each host a flag of its own",
				method);
		if (method[0])
			strings_add_new(pool, &rule->methods, method);
	}
	return rule->methods.count > 0 ? 0 : refuse(err, "no method comes before the host");
}

/* Cuts a final ":PORT" or ":*" off `text`. */
static int take_port(char *text, struct rule *rule, struct error *err)
{
	char *colon = strrchr(text, ':'), *bits = strchr(text, '/');
	bool is_within_address = colon != strchr(text, ':') && colon[-1] != ']';
	if (!colon || (bits ? colon < bits : is_within_address))
		return 0;
	*colon++ = '\0';
	rule->ports = same(colon, "*") ? RULE_PORTS_ALL : RULE_PORTS_ONE;
	if (rule->ports == RULE_PORTS_ONE && !port_parse(colon, strlen(colon), &rule->port))
		return refuse(err, "'%.64s' is not a port from 1 to 65535, or * for all", colon);
	return 0;
}

static int refuse_host(const char *text, struct error *err)
{
	if (!text[0])
		return refuse(err, "it names no host, as 'GET example.org/docs/*' does");
	if (same(text, "*"))
		return refuse(err, "no rule stands for every host. To decide as they come: --ask");
	if (strchr(text, '*'))
		return refuse(err, "a wildcard can only come first, as in *.example.org");
	if (strchr(text, ','))
		return refuse(err, "give each host a flag of its own");
	if (text[0] == '.')
		return refuse(err, "for the names beneath a domain, write *%.253s", text);
	for (const char *at = text; *at; at++)
		if ((unsigned char)*at > 0x7f)
			return refuse(err, "write the name in ASCII, in its xn-- form");
	return refuse(err, "'%.253s' is neither a host name nor an address in its usual form",
		      text);
}

static int read_host(struct pool *pool, const char *text, struct rule *rule, struct error *err)
{
	struct host host;
	const char *domain = after_prefix(text, "*."), *name = domain ? domain : text;
	if (!host_parse(name, strlen(name), &host) || (domain && host.is_address))
		return refuse_host(text, err);
	rule->kind = host.is_address ? RULE_CIDR : RULE_NAME;
	if (domain)
		rule->kind = RULE_WILDCARD;
	rule->name = pool_string(pool, host.name);
	rule->cidr = (struct cidr){ host.address, ADDRESS_BITS };
	return 0;
}

/* Whether `text` has the form ADDRESS/BITS[:PORT]. */
static bool is_cidr(const char *text)
{
	struct address address;
	const char *slash = strchr(text, '/');
	size_t digits = slash ? strspn(slash + 1, "0123456789") : 0;
	return digits > 0 && (slash[digits + 1] == '\0' || slash[digits + 1] == ':') &&
	       address_parse(text, (size_t)(slash - text), &address);
}

static int read_cidr(struct pool *pool, char *text, struct rule *rule, struct error *err)
{
	if (take_port(text, rule, err) < 0)
		return err->code;
	const char *address = strsep(&text, "/");
	if (read_host(pool, address, rule, err) < 0)
		return err->code;

	uint16_t bits = 0, most = strchr(address, ':') ? ADDRESS_BITS : V4_BITS;
	if ((!same(text, "0") && !port_parse(text, strlen(text), &bits)) || bits > most)
		return refuse(err, "the length of this prefix must be from 0 to %u", most);
	rule->cidr.bits = ADDRESS_BITS - most + bits;
	if (address_is_v4(&rule->cidr.base) && rule->cidr.bits < ADDRESS_BITS - V4_BITS)
		return refuse(err, "write an IPv4 range in IPv4's own form");
	return 0;
}

static int add_below(struct pool *pool, struct rule *rule, struct error *err)
{
	const char *below = pool_printf(pool, "%s%s*", rule->path.exact,
					ends_with(rule->path.exact, "/") ? "" : "/");
	return urlpath_read(pool, below, strlen(below), &rule->below)
		       ? 0
		       : refuse(err, "servers would differ over what this path means");
}

static int read_path(struct pool *pool, const char *path, bool is_url, struct rule *rule,
		     struct error *err)
{
	size_t size = strcspn(path, "?#");
	if (!is_url && path[size] != '\0')
		return refuse(err, "a rule can't look at the query. End it before the '%c'",
			      path[size]);
	if (size <= 1 && (is_url || !rule->path.exact))
		return 0;
	if (size > 0 && !urlpath_read(pool, path, size, &rule->path))
		return refuse(err, "servers would differ over what this path means");
	bool has_below = is_url && !memchr(path, '*', size);
	if (!has_below && size > 1 && same(rule->path.exact, "/") && rule->methods.count == 0)
		return refuse(err,
			      "its path leads back to the top. For the whole host, leave it out");
	return has_below ? add_below(pool, rule, err) : 0;
}

static const struct scheme *find_scheme(const char *name, size_t size)
{
	static const struct scheme OTHER = { "", 0, false };
	for (size_t i = 0; i < COUNT_OF(SCHEMES); i++)
		if (strlen(SCHEMES[i].name) == size &&
		    strncasecmp(name, SCHEMES[i].name, size) == 0)
			return &SCHEMES[i];
	return &OTHER;
}

/* [SCHEME://][USER@]HOST[:PORT][/PATH], or git's USER@HOST:PATH. */
static int read_location(struct pool *pool, const char *text, struct rule *rule, struct error *err)
{
	const char *location = text, *mark = strstr(text, "://");
	const struct scheme *scheme =
		mark && mark < strchr(text, '/') ? find_scheme(text, (size_t)(mark - text)) : NULL;
	text = scheme ? mark + strlen("://") : text;
	const char *path = text + strcspn(text, "/?#\\");
	const char *user_end = memrchr(text, '@', (size_t)(path - text));
	text = user_end ? user_end + 1 : text;
	char *authority = (char *)pool_copy(pool, text, (size_t)(path - text));
	if (user_end == location)
		return refuse(err, "a preset can only stand alone, in --allow or --deny");
	if (user_end && !scheme)
		return refuse(err, "a rule has no user name. For ssh, write %.*s:22",
			      (int)min_u64(strcspn(authority, ":"), HOST_NAME_BYTES_MAX),
			      authority);
	if (take_port(authority, rule, err) < 0 || read_host(pool, authority, rule, err) < 0)
		return err->code;

	if (scheme && scheme->port > 0 && rule->ports == RULE_PORTS_UNSAID) {
		rule->ports = RULE_PORTS_ONE;
		rule->port = scheme->port;
		rule->port_is_implied = scheme->has_paths;
	}
	if (!scheme || scheme->has_paths)
		return read_path(pool, path, scheme != NULL, rule, err);
	if (rule->ports == RULE_PORTS_UNSAID)
		return refuse(err, "say which port this is: %s:PORT", rule->name);
	if (strlen(path) > 1 || rule->path.exact)
		return refuse(err,
			      "only HTTP can be held to a path. For the whole host, write %s:%u",
			      rule->name, rule->port);
	return 0;
}

const char *rule_spell(struct pool *pool, const struct rule *rule)
{
	AUTO_TEXT struct text text = { 0 };
	for (size_t i = 0; i < rule->methods.count; i++)
		text_printf(&text, "%s%s", rule->methods.items[i],
			    i + 1 < rule->methods.count ? "," : " ");
	text_put(&text, rule->kind == RULE_WILDCARD ? "*." : "");

	bool is_v6 = strchr(rule->name, ':');
	if (rule->kind == RULE_CIDR && rule->cidr.bits < ADDRESS_BITS)
		text_printf(&text, "%s/%u", rule->name,
			    rule->cidr.bits - (is_v6 ? 0 : ADDRESS_BITS - V4_BITS));
	else
		text_printf(&text, is_v6 ? "[%s]" : "%s", rule->name);
	if (rule->ports == RULE_PORTS_ONE)
		text_printf(&text, ":%u", rule->port);
	text_put(&text, rule->ports == RULE_PORTS_ALL ? ":*" : "");
	if (rule->below.exact)
		text_put(&text, rule->below.exact);
	else if (rule->path.exact)
		text_put(&text, rule->path.exact);
	return pool_text(pool, &text);
}

int rule_trim(struct pool *pool, const char *typed, char **text, struct error *err)
{
	typed += strspn(typed, BLANKS);
	size_t size = strlen(typed);
	while (size > 0 && strchr(BLANKS, typed[size - 1]))
		size--;
	*text = (char *)pool_copy(pool, typed, min_u64(size, RULE_BYTES_MAX));
	if (size > RULE_BYTES_MAX)
		return refuse(err, "a rule may have at most %d bytes", RULE_BYTES_MAX);
	return pool_check(pool, err);
}

int rule_parse(struct pool *pool, const char *typed, struct rule *rule, struct error *err)
{
	*rule = (struct rule){ 0 };
	char *text;
	if (rule_trim(pool, typed, &text, err) < 0)
		return err->code;

	char *location = text + strlen(text);
	while (location > text && !strchr(BLANKS, location[-1]))
		location--;
	bool has_methods = location > text &&
			   !(text[0] == '*' && text + 1 + strspn(text + 1, BLANKS) == location);
	if (has_methods) {
		location[-1] = '\0';
		rule->path = (struct urlpath){ "/*", "/*", "/*" };
	}
	if (has_methods && read_methods(pool, text, rule, err) < 0)
		return err->code;
	if (is_cidr(location) ? read_cidr(pool, location, rule, err) < 0
			      : read_location(pool, location, rule, err) < 0)
		return err->code;

	if (has_methods && rule->kind == RULE_CIDR && rule->cidr.bits < ADDRESS_BITS)
		return refuse(err, "a method goes with one host, not with a range");

	rule->text = rule_spell(pool, rule);
	const char *blank = strrchr(rule->text, ' ');
	if (rule->path.exact && is_cidr(blank ? blank + 1 : rule->text))
		return refuse(err, "its path looks like the length of a range");
	return pool_check(pool, err);
}

int rule_parse_denial(struct pool *pool, const char *typed, struct rule *rule, struct error *err)
{
	if (rule_parse(pool, typed, rule, err) < 0 ||
	    (rule->path.exact && !ends_with(rule->path.exact, "*") &&
	     add_below(pool, rule, err) < 0))
		return err->code;
	rule->ports = rule->port_is_implied ? RULE_PORTS_UNSAID : rule->ports;
	rule->text = rule_spell(pool, rule);
	return pool_check(pool, err);
}

void rules_add(struct pool *pool, struct rules *rules, const struct rule *rule)
{
	struct rule *items = pool_grow(pool, rules->items, rules->count, sizeof(*rule));
	if (!items)
		return;
	items[rules->count++] = *rule;
	rules->items = items;
}

bool rule_names(const struct rule *rule, const struct host *host)
{
	if (rule->kind == RULE_CIDR)
		return host->is_address && cidr_holds(&rule->cidr, &host->address);
	if (host->is_address || rule->kind == RULE_NAME)
		return same(rule->name, host->name);
	size_t lead = excess(strlen(host->name), strlen(rule->name));
	return lead > 0 && host->name[lead - 1] == '.' && same(host->name + lead, rule->name);
}

bool rule_allows_port(const struct rule *rule, uint16_t port)
{
	return rule->ports == RULE_PORTS_UNSAID ? port_is_web(port) : rule_denies_port(rule, port);
}

bool rule_denies_port(const struct rule *rule, uint16_t port)
{
	return rule->ports != RULE_PORTS_ONE || rule->port == port;
}

bool rule_has_method(const struct rule *rule, const char *method)
{
	return rule->methods.count == 0 || strings_have(&rule->methods, method) ||
	       (same(method, "HEAD") && strings_have(&rule->methods, "GET"));
}

bool method_only_reads(const char *method)
{
	return same(method, "GET") || same(method, "HEAD") || same(method, "OPTIONS");
}

bool rule_only_reads(const struct rule *rule)
{
	for (size_t i = 0; i < rule->methods.count; i++)
		if (!method_only_reads(rule->methods.items[i]))
			return false;
	return rule->methods.count > 0;
}
