/*
 * Stands in for a name server in a sandbox that has no rules, and so no broker. No name exists, and
 * the user learns which were wanted. This runs in the supervisor: each query is read into a fixed
 * buffer by dns_read(), and only a well-formed host name is kept of it.
 */
#pragma once

#include "net/rules/host.h"
#include "result/result.h"

#define OFFLINE_NAMES_MAX 8

struct offline {
	struct host wanted[OFFLINE_NAMES_MAX];
	size_t count;
	bool has_more;
};

/* Answers one query. Returns what to tell the user, or NULL. */
const char *offline_answer(struct offline *offline, int dns_fd, struct pool *pool);

/* Adds the names that were wanted since the last time to the result. */
void offline_report(struct offline *offline, struct result *result);
