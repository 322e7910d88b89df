/*
 * The package registries that the user's own settings name, with the logins for them. A file that a
 * sandbox could write is never read: it could send a token to a host of its choice.
 */
#pragma once

#include "net/rules/host.h"
#include "policy/registries/syntax.h"

enum registry_kind {
	REGISTRY_NPM,       /* `name` is the key, such as @corp:registry */
	REGISTRY_NPM_LOGIN, /* `name` is the start of its keys, such as //npm.corp.test/ */
	REGISTRY_PIP,
	REGISTRY_UV,
	REGISTRY_CARGO,
};

enum registry_rank {
	REGISTRY_EXTRA,
	REGISTRY_DEFAULT,
	REGISTRY_EXPLICIT, /* only for the packages that a project assigns to it */
};

enum login_part {
	LOGIN_USER,
	LOGIN_PASSWORD, /* or a token */
	LOGIN_PART_COUNT,
};

struct registry {
	enum registry_kind kind;
	const char *name;   /* or NULL */
	const char *origin; /* the file or variable that has the login */
	enum registry_rank rank;
	const char *location; /* its URL, without the scheme and the login */
	struct target target;
	const char *login[LOGIN_PART_COUNT];     /* each may be NULL */
	const char *variables[LOGIN_PART_COUNT]; /* for the parts that are secret; else NULL */
	const char *token_key; /* npm's, for a login without a user: _authToken or _auth */
	bool is_in_url;        /* the login */
	const char *problem;   /* why its login can't be lent; or NULL */
};

struct registries {
	struct registry *items;
	size_t count;
};

/* What is read: files, and the variables that take their place. */
struct registry_reader {
	struct pool *pool;
	const char *home;
	struct strings ignored; /* real paths, with all beneath them */
	struct registries found;
};

/* In the same order, and with the same variables, for as long as the settings stay the same. */
void registries_find(struct registry_reader *in);

/* The variable that stands for one of its keys in cargo's settings. */
const char *registry_cargo_variable(struct pool *pool, const struct registry *registry,
				    const char *key);
