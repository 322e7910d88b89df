/*
 * The broker makes every connection that leaves a sandbox. The sandbox has no gateway: its packets
 * can reach only sockets that the supervisor made inside and handed over. The broker distrusts both
 * the command and the hosts that it reaches, and confines itself before it hears from either.
 *
 * A second copy serves --publish. That one lives in the sandbox's network and has no other.
 */
#pragma once

#include <sys/queue.h>

#include "net/broker/ages.h"
#include "net/broker/ask.h"
#include "net/broker/audit.h"
#include "net/broker/names.h"
#include "net/broker/resolver.h"
#include "net/broker/secrets.h"
#include "net/broker/stream.h"
#include "net/broker/tls.h"

#define BROKER_CONNECTIONS_MAX 4096

struct broker {
	struct event_base *base;
	struct settings settings;
	bool is_inside;

	struct ages ages;
	struct audit audit;
	struct asks asks;
	struct names names;
	struct pipes pipes;
	struct resolver resolver;
	struct secrets secrets;
	struct tls tls;

	struct listener *listeners;
	struct query *queries;                /* those that wait for a lookup */
	TAILQ_HEAD(, connection) connections; /* the oldest first */
	struct holds {
		TAILQ_HEAD(, connection) all; /* those that have no socket inside yet */
		int raw_v4_fd, raw_v6_fd;
	} holds;
	size_t connection_count, connection_max;
	size_t hint_count;     /* for redactor_pause() */
	uint64_t finish_at_ms; /* 0 while the sandbox runs */
};
