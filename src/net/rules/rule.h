/* One --allow or --deny rule. */
#pragma once

#include "net/rules/host.h"
#include "net/rules/urlpath.h"

#define RULE_BYTES_MAX 2048

enum rule_kind {
	RULE_NAME,
	RULE_WILDCARD, /* every name beneath `name`, but not that itself */
	RULE_CIDR,
};

enum rule_ports {
	RULE_PORTS_UNSAID,
	RULE_PORTS_ONE,
	RULE_PORTS_ALL,
};

struct rule {
	const char *text;   /* in its plainest spelling */
	const char *origin; /* a flag or a preset */
	enum rule_kind kind;
	const char *name;
	struct cidr cidr;
	enum rule_ports ports;
	uint16_t port;
	bool port_is_implied;  /* by the scheme of a web URL */
	bool is_download_only; /* a preset says that the host takes no uploads */

	/* A rule that has a path applies to requests, and not to whole connections. */
	struct strings methods; /* none means any */
	struct urlpath path;
	struct urlpath below; /* a pasted URL also stands for what lies beneath it */
};

struct rules {
	struct rule *items;
	size_t count;
};

/* Copies a rule of any kind without the blanks around it, and refuses one that is too long. */
int rule_trim(struct pool *pool, const char *typed, char **text, struct error *err);

int rule_parse(struct pool *pool, const char *typed, struct rule *rule, struct error *err);

/* The same, read as widely as it could be meant: beneath its path, and whatever its URL's scheme.
 */
int rule_parse_denial(struct pool *pool, const char *typed, struct rule *rule, struct error *err);

/* What `text` would be. */
const char *rule_spell(struct pool *pool, const struct rule *rule);

/* Running out of memory shows in the pool. */
void rules_add(struct pool *pool, struct rules *rules, const struct rule *rule);

bool rule_names(const struct rule *rule, const struct host *host);

/* With no port, a rule that allows means 80 and 443, and one that denies means every port. */
bool rule_allows_port(const struct rule *rule, uint16_t port);
bool rule_denies_port(const struct rule *rule, uint16_t port);

/* GET brings HEAD with it. */
bool rule_has_method(const struct rule *rule, const char *method);

/* GET, HEAD and OPTIONS. */
bool method_only_reads(const char *method);

/* Whether it lets through no other method. */
bool rule_only_reads(const struct rule *rule);
