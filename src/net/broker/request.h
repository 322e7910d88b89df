/* Judges one HTTP request, of either version, and makes it fit to be sent on. It does no I/O. */
#pragma once

#include "net/broker/audit.h"
#include "net/broker/route.h"
#include "net/broker/settings.h"

struct request {
	struct pool *pool;
	const char *method;
	const char *authority; /* other than the Host header's; or NULL */
	const char *target;    /* the path and query, or "*" */
	struct fields fields;
};

/* On success, the request has a normalised path and real secrets, and `entry` tells of it. */
bool request_admit(const struct settings *settings, const struct route *route,
		   struct request *request, struct audit_entry *entry, struct refusal *refusal);
