/* Docker's stored logins: its config.json, and what its credential helpers answer. No I/O. */
#pragma once

#include "base/pool.h"

#define LOGIN_BYTES_MAX MIB

/* What a login lacks is NULL. */
struct login {
	const char *pair;          /* USER:PASSWORD */
	const char *refresh_token; /* for a token server, in place of that */
	const char *helper;        /* what follows "docker-credential-" in the program to ask */
};

/* What Docker files a registry's login under. */
const char *login_server(const char *registry);

/* An error never quotes the text. */
int login_parse_config(struct pool *pool, const struct text *text, const char *registry,
		       struct login *login, struct error *err);
int login_parse_answer(struct pool *pool, const struct text *text, struct login *login,
		       struct error *err);
