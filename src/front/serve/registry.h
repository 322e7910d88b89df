/*
 * What the server knows of its sandboxes and snapshots, each of which is a lasting sandbox. Every
 * change goes to a file first, so a server that is killed loses nothing. Threads work on copies.
 */
#pragma once

#include <pthread.h>

#include "base/json.h"

/* An id is two runs of hexadecimal digits and the node's name. Only the first run is in the name
 * that `ps` shows to all users, since the id opens a sandbox's public ports. */
#define ID_PUBLIC_BYTES 12
#define ID_NODE_AT 32
#define ID_BYTES_MAX 56
#define TOKEN_BYTES 32
#define SANDBOX_NAME_PREFIX "e2b-"

enum sandbox_state {
	STATE_UNCLAIMED, /* a spare, or one that is being made or removed */
	STATE_RUNNING,
	STATE_PAUSED,
	STATE_SNAPSHOT,
	STATE_COUNT,
};

extern const char *const STATE_NAMES[];

struct sandbox {
	char id[ID_BYTES_MAX + 1];
	char name[sizeof(SANDBOX_NAME_PREFIX) + ID_PUBLIC_BYTES];
	char access_token[TOKEN_BYTES + 1], traffic_token[TOKEN_BYTES + 1];
	enum sandbox_state state;
	int64_t started_ms, end_ms; /* since 1970 */
	json_t *config;             /* E2B's NewSandbox. It is shared, so replace it to change it */

	struct registry *locked_in; /* while this copy has the right to change it; or NULL */
};

struct registry {
	int folder_fd;
	pthread_mutex_t mutex;
	pthread_cond_t unlocked;
	struct registry_entry *entries;
	size_t count;
	uint64_t claimed; /* places that count toward the limit, but whose state doesn't show it yet
			   */
};

#define AUTO_SANDBOX __attribute__((cleanup(sandbox_release)))

/* Unlocks it too. */
void sandbox_release(struct sandbox *sandbox);

/* Sets one member of its config, and takes `value` over. */
void sandbox_configure(struct sandbox *sandbox, const char *name, json_t *value);

/* In constant time. `given` may be NULL. */
bool secret_matches(const char *given, const char *secret);

/* The node that an id names, or NULL if it is none. */
const char *id_node(const char *id);

int64_t wall_clock_ms(void);

int registry_open(struct registry *registry, int folder_fd, struct error *err);

/* Makes an unclaimed one with a new id, which is locked. */
int registry_add(struct registry *registry, const char *node, struct sandbox *sandbox,
		 struct error *err);

bool registry_find(struct registry *registry, const char *id, struct sandbox *sandbox);

/* The same, once no other thread has it locked. */
bool registry_lock(struct registry *registry, const char *id, struct sandbox *sandbox);

/* The same, but it fails rather than wait. */
bool registry_try_lock(struct registry *registry, const char *id, struct sandbox *sandbox);

/* These two are for one that is locked. */
int registry_save(const struct sandbox *sandbox, struct error *err);
void registry_remove(struct sandbox *sandbox);

/* Calls `visit` for each, until that returns true. It must not call the registry. */
bool registry_visit(struct registry *registry,
		    bool (*visit)(const struct sandbox *sandbox, void *context), void *context);

/* Takes a place beneath the limit, for as long as a sandbox is being made. */
bool registry_claim(struct registry *registry, uint64_t most);
void registry_unclaim(struct registry *registry);

/* Adds to the number of a sandbox's open requests, and returns the sum. */
unsigned registry_count_requests(struct registry *registry, const char *id, int change);
