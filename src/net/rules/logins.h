/* What hutch knows of each agent's OAuth login: its vendor's endpoints, and the agent's files. */
#pragma once

#include "net/rules/host.h"

/*
 * A file is described by a JSON template. A string in it that begins with "$" stands for that
 * member of a stored login, and null for a member that must leave the sandbox with the tokens.
 */
struct login_file {
	const char *name, *template;
};

struct agent_login {
	const char *name;
	const char *secret_name;  /* in logs and messages */
	const char *hosts[4];     /* that get the access token, on port 443 */
	const char *token_host;   /* it has the token endpoint, */
	const char *token_path;   /* at this path */
	bool takes_json;          /* there; else a form */
	const char *key_path;     /* on `hosts`, where a token buys an API key; or NULL */
	const char *client_id;    /* or NULL, if it must be learnt from the agent's own request */
	const char *key_leads[5]; /* how the variables of the agent's API keys begin */
	const char *placeholder;  /* of the access token */
	const char *folder;       /* the agent's own, beneath the home folder */
	struct login_file tokens;
	struct login_file settings; /* what the agent needs besides, to know that it is logged in */
	const char *words[9];       /* of `hutch run`, to log in */
};

/* Or NULL. */
const struct agent_login *login_find(const char *name);

/* `login` may be NULL. */
bool login_applies(const struct agent_login *login, const struct target *target);
bool login_is_issued_by(const struct agent_login *login, const struct target *target);
