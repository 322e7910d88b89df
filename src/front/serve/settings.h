/* The command line of `hutch serve`. It never changes afterwards, so any thread may read it. */
#pragma once

#include "policy/policy.h"

#define SERVE_PEERS_MAX 64
#define SERVE_TEMPLATES_MAX 64
#define SERVE_NODE_BYTES_MAX 24

/* The first templates, which have spares. */
enum default_template {
	TEMPLATE_BASE,
	TEMPLATE_INTERPRETER,
	TEMPLATE_DEFAULT_COUNT,
};

struct template
{
	const char *name;
	const char *from, *image; /* either, or neither for the server's own root */
};

struct peer {
	const char *node, *url;
};

struct settings {
	struct pool pool;
	struct target listen;
	const char *tls_cert, *tls_key; /* their text; or NULL */
	const char *domain;             /* or NULL */
	const char *key;                /* or NULL */
	const char *node;
	struct peer peers[SERVE_PEERS_MAX];
	size_t peer_count;
	const char *peer_ca; /* or NULL */
	struct template templates[SERVE_TEMPLATES_MAX];
	size_t template_count;
	bool has_no_sudo;
	uint64_t sandboxes_max, spares, lifetime_ms;
	struct strings options; /* of `hutch create` */
	struct policy ceiling;
};

int settings_read(struct settings *settings, const char *const *words, struct error *err);

/* Makes the ceiling, once `listen` has its real port. */
int settings_finish(struct settings *settings, struct error *err);

/* Or NULL. */
const struct template *settings_find_template(const struct settings *settings, const char *name);
const struct peer *settings_find_peer(const struct settings *settings, const char *node);
