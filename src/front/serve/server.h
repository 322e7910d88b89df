/*
 * `hutch serve` is E2B's API in front of lasting sandboxes. It has a thread for each connection.
 *
 * It answers the control routes itself, through libhutch. Every other request is passed on as
 * HTTP: to a peer, or by `hutch exec` to envd or a port inside. So it holds nothing that a sandbox
 * needs. It distrusts its clients, and all that comes out of a sandbox.
 */
#pragma once

#include <stdatomic.h>

#include "front/serve/connections.h"
#include "front/serve/registry.h"
#include "front/serve/settings.h"

#define ENVD_VERSION "0.6.4" /* tells the SDKs which features they may use */

#define THREAD_STACK_BYTES MIB

struct spares {
	pthread_mutex_t mutex;
	pthread_cond_t taken;
	json_t *ids[TEMPLATE_DEFAULT_COUNT];
};

struct server {
	struct settings settings;
	const char *store;
	struct registry registry;
	struct spares spares;
	struct connections connections;
	atomic_ullong created, expired;
	atomic_ullong responses[6]; /* by the status's first digit */
};

/* Starts a detached thread. */
static inline int thread_start(void *(*run)(void *context), void *context)
{
	pthread_t thread;
	pthread_attr_t attributes;
	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, THREAD_STACK_BYTES);
	pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
	int error = pthread_create(&thread, &attributes, run, context);
	pthread_attr_destroy(&attributes);
	return -error;
}
