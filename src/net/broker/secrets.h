/* The secrets that a broker holds: one for each variable, whatever the number of its hosts. */
#pragma once

#include "net/broker/settings.h"
#include "net/source_messages.h"
#include "net/wire/redact.h"

/* A value that has been replaced may still be good, so this many stay redacted. */
#define SECRET_VALUES_KEPT 4

struct secret {
	const char *variable, *placeholder;
	const char *value;                  /* "" while there is none */
	int64_t expires_at;                 /* in seconds since 1970; 0 if it is not known */
	unsigned version;                   /* goes up with each new value */
	bool has_source;                    /* a command outside, which can renew it */
	char problem[SOURCE_PROBLEM_BYTES]; /* why there is no new value; or "" */

	/* Private. */
	char *values[SECRET_VALUES_KEPT];
	bool is_renewing;
	uint64_t renewed_ms, rest_ms;
};

struct secrets {
	const struct settings *settings;
	struct secret items[NETWORK_SECRETS_MAX + 1];
	size_t count;
	struct secret *login; /* the item that is a login's access token; or NULL */
	struct needles needles;
	struct pool needle_pool;
	int source_fd; /* -1 if there is none */

	/* Requests to the login's token endpoint go to the source one at a time. */
	uint64_t grants_asked, grants_answered;
	struct source_grant_message grant; /* the last answer */
};

int secrets_load(struct secrets *secrets, const struct settings *settings, struct error *err);

/* Or NULL. */
struct secret *secrets_find(struct secrets *secrets, const char *variable);

bool secrets_apply(const struct secrets *secrets, const struct secret *secret,
		   const struct target *target);

/* Whether it has no value, or one that is about to expire. */
bool secret_is_stale(const struct secret *secret);

/* Asks its source, unless that has just been done. Returns whether an answer is awaited. */
bool secrets_renew(struct secrets *secrets, struct secret *secret);

/* Only when the last has been answered. */
void secrets_ask_grant(struct secrets *secrets, const struct oauth_request *request);

/* Takes the source's answer. Returns false if the source is gone. */
bool secrets_receive(struct secrets *secrets);
