/* What the supervisor tells a broker. It holds secrets, so it never travels in arguments or the
 * environment. */
#pragma once

#include "base/lists.h"
#include "base/program.h"

#define BROKER_PROGRAM "hutch-broker"
#define BROKER_CHANNEL_FD PROGRAM_PASSED_FD

/* When the run is over, a broker has this long to deliver what the command sent. */
#define BROKER_DRAIN_MS 2000

enum broker_setting {
	BROKER_VERSION,
	BROKER_BY_ROOT,     /* present if root started hutch */
	BROKER_FLAG,        /* a network option, as typed */
	BROKER_PLACEHOLDER, /* one for each --secret, in order */
	BROKER_SECRET,      /* likewise */
	BROKER_APPROVED,    /* a host that was approved for always */
	BROKER_SSH,         /* see net/ssh/grants.h */
	BROKER_SSH_AGENT,   /* the path of its socket */
	BROKER_HTTP_PROXY,
	BROKER_HTTPS_PROXY,
	BROKER_NO_PROXY,
	BROKER_TRUST, /* "", and then each certificate to verify hosts against, in base64 */
	BROKER_COUNT,
};

struct broker_config {
	struct strings lists[BROKER_COUNT];
};

/* Returns a memory file that holds them. */
int broker_config_write(struct broker_config config, struct error *err);

int broker_config_read(struct pool *pool, int fd, struct broker_config *config, struct error *err);

/* The first of that kind, or NULL. */
static inline const char *broker_config_first(const struct broker_config *config,
					      enum broker_setting setting)
{
	return strings_first(&config->lists[setting]);
}
