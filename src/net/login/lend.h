/* Which stored login a run may use, and its source's dealings with hutch-login, which renews it. */
#pragma once

#include "net/source_messages.h"
#include "plan/core/plan.h"

#define LOGIN_PROGRAM "hutch-login"

enum login_scope {
	LOGIN_SCOPE_NONE,    /* the agent's folder is not a kept one, so hutch leaves it alone */
	LOGIN_SCOPE_USER,    /* the run has a key, beside which no one else's account may be used */
	LOGIN_SCOPE_PROJECT, /* the user's login, or else the project's, which the command may make
			      */
	LOGIN_SCOPE_NEW,     /* the command makes the user's */
};

struct login_place {
	enum login_scope scope;
	const struct step *kept; /* the agent's folder; NULL unless the scope is USER or PROJECT */
	const char *folder;      /* in the store */
	const char *name;        /* of the project's login there; or "" */
};

int login_place_find(struct pool *pool, const struct plan *plan, struct login_place *place,
		     struct error *err);

/* What hutch-login is handed, as lists. Most have one item, or none. */
enum login_job {
	LOGIN_JOB_VERSION,
	LOGIN_JOB_AGENT,
	LOGIN_JOB_SCOPE,
	LOGIN_JOB_FOLDER,
	LOGIN_JOB_NAME,
	LOGIN_JOB_SPENT,   /* an access token that the broker wants replaced */
	LOGIN_JOB_REQUEST, /* the command's: each of its parameters, and then its user agent */
	LOGIN_JOB_ADDRESS, /* that the token endpoint's host is pinned to; there may be several */
	LOGIN_JOB_PROXY,
	LOGIN_JOB_TRUST,
	LOGIN_JOB_COUNT,
};

struct loan {
	char token[NETWORK_SECRET_BYTES_MAX + 1]; /* the last that the broker was given */
};

/* Each fills in the reply to the broker. */
void loan_renew(struct loan *loan, const struct plan *plan, struct source_message *reply);

/* Returns false for a request that no sound broker would pass on. */
bool loan_grant(struct loan *loan, const struct plan *plan, const struct oauth_request *request,
		struct source_message *reply);
