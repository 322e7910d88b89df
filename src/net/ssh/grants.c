#include "net/ssh/grants.h"

static void write_line(struct pool *pool, struct strings *lines, const char *name,
		       const char *value)
{
	if (value)
		strings_add(pool, lines, pool_printf(pool, "%s %s", name, value));
}

static void write_lines(struct pool *pool, struct strings *lines, const char *name,
			const struct strings *values)
{
	for (size_t i = 0; i < values->count; i++)
		write_line(pool, lines, name, values->items[i]);
}

void ssh_grants_write(struct pool *pool, const struct ssh_grants *grants, struct strings *lines)
{
	write_line(pool, lines, "signing", grants->signing_key);
	for (size_t i = 0; i < grants->host_count; i++) {
		const struct ssh_host *host = &grants->hosts[i];
		write_line(pool, lines, "host", target_format(&host->target).text);
		write_line(pool, lines, "user", host->user);
		write_line(pool, lines, "principal", host->principal);
		write_lines(pool, lines, "key", &host->keys);
		write_lines(pool, lines, "authority", &host->authorities);
		write_lines(pool, lines, "revoked", &host->revoked);
		write_lines(pool, lines, "identity", &host->identities);
		write_line(pool, lines, "only", host->has_only_those ? "those" : NULL);
	}
}

static void read_into(struct pool *pool, struct strings *list, const char *value)
{
	if (value)
		strings_add(pool, list, value);
}

static void read_about_host(struct pool *pool, const char *line, struct ssh_host *host)
{
	host->user = after_prefix(line, "user ") ?: host->user;
	host->principal = after_prefix(line, "principal ") ?: host->principal;
	read_into(pool, &host->keys, after_prefix(line, "key "));
	read_into(pool, &host->authorities, after_prefix(line, "authority "));
	read_into(pool, &host->revoked, after_prefix(line, "revoked "));
	read_into(pool, &host->identities, after_prefix(line, "identity "));
	host->has_only_those |= same(line, "only those");
}

void ssh_grants_read(struct pool *pool, const struct strings *lines, struct ssh_grants *grants)
{
	*grants = (struct ssh_grants){ 0 };
	for (size_t i = 0; i < lines->count; i++) {
		const char *line = lines->items[i], *target = after_prefix(line, "host ");
		grants->signing_key = after_prefix(line, "signing ") ?: grants->signing_key;
		if (target && grants->host_count == SSH_HOSTS_MAX)
			return;
		if (target)
			target_parse(target, strlen(target),
				     &grants->hosts[grants->host_count++].target);
		else if (grants->host_count > 0)
			read_about_host(pool, line, &grants->hosts[grants->host_count - 1]);
	}
}

int ssh_grants_allow(struct pool *pool, const struct strings *lines, struct network_policy *network,
		     struct error *err)
{
	for (size_t i = 0; i < lines->count; i++) {
		const char *text = after_prefix(lines->items[i], "host ");
		struct rule rule;
		if (!text)
			continue;
		if (rule_parse(pool, text, &rule, err) < 0)
			return err->code;
		rule.origin = "--ssh";
		rules_add(pool, &network->allow, &rule);
	}
	return pool_check(pool, err);
}
