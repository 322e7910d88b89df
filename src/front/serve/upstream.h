/*
 * One HTTP/1.1 exchange with a sandbox or a peer. Each wait ends with -ECONNRESET if the client
 * that it is for hangs up. What comes back is hostile, and goes through the broker's parser.
 */
#pragma once

#include "front/serve/registry.h"
#include "front/serve/settings.h"
#include "net/wire/http.h"

#define UPSTREAM_REQUESTS_MAX 256      /* that are open to one sandbox */
#define UPSTREAM_PORT_REQUESTS_MAX 224 /* so that a port's visitors leave room for commands */
#define UPSTREAM_FORWARDED                                                                         \
	"hutch-forwarded" /* a header that keeps a peer from passing it on again */

struct upstream;

/* Each returns NULL on failure. `argument` is envd's, or NULL. `client_fd` may be -1. */
struct upstream *upstream_to_envd(struct registry *registry, const struct sandbox *sandbox,
				  const char *argument, int client_fd, struct error *err);
struct upstream *upstream_to_peer(const struct settings *settings, const struct peer *peer,
				  int client_fd, struct error *err);

/* Takes NULL too. */
void upstream_close(struct upstream *upstream);

/* Frees those that were closed before their `hutch exec` had ended. Call it now and then. */
void upstream_reap(void);

int upstream_write(struct upstream *upstream, const void *bytes, size_t size);

/* Skips informational responses, other than 101. */
int upstream_read_head(struct upstream *upstream, struct pool *pool, bool answers_head,
		       struct head *head, struct error *err);

/* Returns how many bytes of the body it has read, and 0 at its end. */
ssize_t upstream_read(struct upstream *upstream, char *bytes, size_t size);

/* After a 101: passes bytes both ways until either side closes. */
void upstream_tunnel(struct upstream *upstream, int fd);

/*
 * A whole exchange in JSON, after which it is closed. `key`, `body` and `answer` may be NULL.
 * Returns the status.
 */
int upstream_call(struct upstream *upstream, const char *method, const char *target,
		  const char *key, const json_t *body, unsigned timeout_ms, json_t **answer,
		  struct error *err);
