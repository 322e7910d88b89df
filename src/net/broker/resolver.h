/* Looks names up as the host's other programs do, on a few threads, and remembers them briefly. */
#pragma once

#include <pthread.h>

#include "net/wire/dns.h"

#define RESOLVER_ADDRESSES_MAX 16
#define RESOLVER_LOOKUPS_MAX 1024
#define RESOLVER_THREADS_MAX 16
#define RESOLVER_MEMORY_MS 30000
#define RESOLVER_FAILURE_MEMORY_MS 1000

struct lookup {
	struct lookup *next, *next_queued;
	struct host host;
	uint16_t type; /* of the records that are wanted; 0 for addresses */
	size_t holders;
	uint64_t started_ms;

	/* A thread fills these in, and then sets `is_done`. */
	_Atomic bool is_done;
	const char *problem; /* or NULL */
	struct address addresses[RESOLVER_ADDRESSES_MAX];
	size_t count;
	uint64_t expires_ms;
	size_t reply_size;
	unsigned char reply[]; /* with a `type`: the name server's */
};

struct resolver {
	int done_fd; /* an eventfd, signalled after each lookup */
	struct lookup *lookups;
	size_t lookup_count, thread_count;

	pthread_mutex_t lock; /* for the rest */
	pthread_cond_t has_work;
	struct lookup *first_queued, *last_queued;
	size_t queued_count, idle_count;
};

/* Returns a negative errno on failure. */
int resolver_open(struct resolver *resolver);

/* Returns a lookup that may be done already, or NULL if there are too many. */
struct lookup *resolver_hold(struct resolver *resolver, const struct host *host);

/* The same, for the DNS records of one type. */
struct lookup *resolver_hold_records(struct resolver *resolver, const struct host *host,
				     uint16_t type);

/* Takes NULL too. */
void resolver_release(struct lookup *lookup);
