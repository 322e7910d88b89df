#include "net/broker/resolver.h"

#include <errno.h>
#include <netdb.h>
#include <resolv.h>
#include <stdlib.h>
#include <sys/eventfd.h>

#include "base/clock.h"

#define STACK_BYTES (512 * KIB)

static void find_addresses(struct lookup *lookup)
{
	/* A search domain would make another name of it, which no rule has allowed. */
	res_init();
	_res.options |= RES_NORELOAD;
	_res.options |= RES_DNSRCH | RES_DEFNAMES; /* res_init() keeps what the last lookup left */
	if (strchr(lookup->host.name, '.'))
		_res.options &= ~(unsigned long)(RES_DNSRCH | RES_DEFNAMES);

	struct addrinfo *list = NULL;
	int status = getaddrinfo(lookup->host.name, NULL,
				 &(struct addrinfo){ .ai_socktype = SOCK_STREAM }, &list);
	for (struct addrinfo *at = list; at && lookup->count < RESOLVER_ADDRESSES_MAX;
	     at = at->ai_next) {
		union socket_address address = { 0 };
		memcpy(&address, at->ai_addr, min_u64(at->ai_addrlen, sizeof(address)));
		lookup->addresses[lookup->count++] =
			address_from_socket(&address, &(uint16_t){ 0 });
	}
	if (list)
		freeaddrinfo(list);
	lookup->problem = status == 0 ? NULL : gai_strerror(status);
}

static void find_records(struct lookup *lookup)
{
	res_init();
	unsigned char query[DNS_PACKET_BYTES_MAX];
	int size = res_mkquery(ns_o_query, lookup->host.name, ns_c_in, lookup->type, NULL, 0, NULL,
			       query, sizeof(query));
	if (size > 0)
		size = res_send(query, size, lookup->reply, DNS_REPLY_BYTES_MAX);
	lookup->reply_size = size > 0 ? min_u64((size_t)size, DNS_REPLY_BYTES_MAX) : 0;
	lookup->problem = size > 0 ? NULL : gai_strerror(EAI_AGAIN);
}

static void look_up(struct lookup *lookup)
{
	(lookup->type ? find_records : find_addresses)(lookup);
	lookup->expires_ms = clock_now_ms() +
			     (lookup->problem ? RESOLVER_FAILURE_MEMORY_MS : RESOLVER_MEMORY_MS);
	lookup->is_done = true;
}

static void *work(void *context)
{
	for (struct resolver *resolver = context;;) {
		pthread_mutex_lock(&resolver->lock);
		resolver->idle_count++;
		while (!resolver->first_queued)
			pthread_cond_wait(&resolver->has_work, &resolver->lock);
		struct lookup *lookup = resolver->first_queued;
		resolver->first_queued = lookup->next_queued;
		resolver->idle_count--;
		resolver->queued_count--;
		pthread_mutex_unlock(&resolver->lock);

		look_up(lookup);
		eventfd_write(resolver->done_fd, 1);
	}
	return NULL;
}

static void start_thread(struct resolver *resolver)
{
	pthread_attr_t attributes;
	pthread_t thread;
	if (pthread_attr_init(&attributes) != 0)
		return;
	pthread_attr_setstacksize(&attributes, STACK_BYTES);
	resolver->thread_count += pthread_create(&thread, &attributes, work, resolver) == 0;
	pthread_attr_destroy(&attributes);
}

static bool enqueue(struct resolver *resolver, struct lookup *lookup)
{
	pthread_mutex_lock(&resolver->lock);
	if (resolver->queued_count >= resolver->idle_count &&
	    resolver->thread_count < RESOLVER_THREADS_MAX)
		start_thread(resolver);
	if (resolver->thread_count > 0) {
		*(resolver->first_queued ? &resolver->last_queued->next_queued
					 : &resolver->first_queued) = lookup;
		resolver->last_queued = lookup;
		resolver->queued_count++;
		pthread_cond_signal(&resolver->has_work);
	}
	pthread_mutex_unlock(&resolver->lock);
	return resolver->thread_count > 0;
}

int resolver_open(struct resolver *resolver)
{
	*resolver = (struct resolver){ .lock = PTHREAD_MUTEX_INITIALIZER,
				       .has_work = PTHREAD_COND_INITIALIZER };
	resolver->done_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	return resolver->done_fd < 0 ? -errno : 0;
}

/* Forgets stale lookups on the way, and any that can be spared if there is no room. */
static struct lookup *find(struct resolver *resolver, const struct host *host, uint16_t type,
			   uint64_t now_ms)
{
	for (struct lookup **link = &resolver->lookups, *lookup; (lookup = *link);) {
		bool is_done = lookup->is_done, is_stale = is_done && now_ms >= lookup->expires_ms;
		if (!is_stale && lookup->type == type && same(lookup->host.name, host->name))
			return lookup;
		if (is_done && lookup->holders == 0 &&
		    (is_stale || resolver->lookup_count == RESOLVER_LOOKUPS_MAX)) {
			*link = lookup->next;
			resolver->lookup_count--;
			free(lookup);
		} else {
			link = &lookup->next;
		}
	}
	return NULL;
}

struct lookup *resolver_hold_records(struct resolver *resolver, const struct host *host,
				     uint16_t type)
{
	uint64_t now_ms = clock_now_ms();
	struct lookup *lookup = find(resolver, host, type, now_ms);
	if (!lookup) {
		if (resolver->lookup_count == RESOLVER_LOOKUPS_MAX ||
		    !(lookup = calloc(1, sizeof(*lookup) + (type ? DNS_REPLY_BYTES_MAX : 0))))
			return NULL;
		lookup->host = *host;
		lookup->type = type;
		lookup->started_ms = now_ms;
		if (!enqueue(resolver, lookup)) {
			free(lookup);
			return NULL;
		}
		lookup->next = resolver->lookups;
		resolver->lookups = lookup;
		resolver->lookup_count++;
	}
	lookup->holders++;
	return lookup;
}

struct lookup *resolver_hold(struct resolver *resolver, const struct host *host)
{
	return resolver_hold_records(resolver, host, 0);
}

void resolver_release(struct lookup *lookup)
{
	if (lookup)
		lookup->holders--;
}
