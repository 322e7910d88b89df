/* Our rules can say more than srt's: presets, ranges, URLs. None of that may come in by this way.
 */
#include "policy/srt/rule.h"

#include "net/rules/rule.h"

static bool is_domain(const char *host, struct host *parsed)
{
	const char *domain = after_prefix(host, "*."), *name = domain ?: host;
	if (!host_parse(name, strlen(name), parsed) || ends_with(name, "."))
		return false;
	if (parsed->is_address)
		return !domain && (name[0] == '[') == (strchr(name, ':') != NULL);
	return strchr(name, '.') || same(host, "localhost");
}

int srt_rule_read_domain(struct pool *pool, const char *typed, bool allows, struct srt_rule *rule,
			 struct error *err)
{
	const char *port = strchrnul(strrchr(typed, ']') ?: typed, ':');
	const char *host = pool_copy(pool, typed, (size_t)(port - typed));
	struct host parsed = { 0 };
	uint16_t number;
	bool is_every_host = !allows && same(host, "*");
	if ((!is_every_host && !is_domain(host, &parsed)) ||
	    (port[0] && (port[1] == '0' || !port_parse(port + 1, strlen(port + 1), &number))))
		return refuse(err, "write example.org, *.example.org or an address, in ASCII, with "
				   "IPv6 in brackets, and with or without a :PORT");

	/* With no port, srt means each of them. */
	*rule = (struct srt_rule){
		.text = is_every_host
				? port
				: pool_printf(pool, "%s%s", typed, allows && !port[0] ? ":*" : ""),
		.is_every_host = is_every_host,
		.is_localhost = host_is_localhost(&parsed),
	};
	return 0;
}

bool srt_rule_is_range(struct pool *pool, const char *typed)
{
	struct address address;
	struct rule rule;
	return address_parse(typed, strcspn(typed, "/"), &address) &&
	       rule_parse(pool, typed, &rule, &(struct error){ 0 }) == 0 &&
	       rule.kind == RULE_CIDR && rule.ports == RULE_PORTS_UNSAID && !rule.path.exact;
}
