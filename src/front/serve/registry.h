/*
 * What the server knows of its sandboxes and snapshots, each of which is a lasting sandbox. Every
 * change goes to a file first, so a server that is killed loses nothing. Threads work on copies.
 */
#pragma once

#include <pthread.h>

#include "front/serve/record.h"

struct registry {
	int folder_fd;
	pthread_mutex_t mutex;
	pthread_cond_t unlocked;
	struct registry_entry *entries;
	size_t count;
	uint64_t claimed; /* places beneath the limit that no state shows yet */
};

#define AUTO_SANDBOX __attribute__((cleanup(sandbox_release)))

/* Unlocks it too. */
void sandbox_release(struct sandbox *sandbox);

/* Sets one member of its config, and takes `value` over. */
void sandbox_configure(struct sandbox *sandbox, const char *name, json_t *value);

/* In constant time. `given` may be NULL. */
bool secret_matches(const char *given, const char *secret);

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
