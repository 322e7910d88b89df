/* E2B's control routes. A handler sets the response, or passes the request to a peer, or fails. */
#pragma once

#include "front/serve/request.h"

#define API_VARIABLES_BYTES_MAX (32 * KIB)
#define API_METADATA_BYTES_MAX (32 * KIB)

/* `id` is what stood for "*" in the route, and `body` is an object, which may be empty. */
typedef int api_handler(struct request *request, const char *id, json_t *body, struct error *err);

/* api.c */
api_handler api_create, api_get, api_kill, api_connect, api_set_timeout, api_pause, api_set_network,
	api_metrics;

/* Finds and locks one that is running or paused. */
int api_lock(struct request *request, const char *id, struct sandbox *sandbox, struct error *err);

/* Of the members that are not among `known`, it refuses any that is set, and removes the rest. */
int api_check_members(json_t *object, const char *const *known, struct error *err);

/* Takes a place beneath --max-sandboxes, until registry_unclaim(). */
int api_claim(struct server *server, struct error *err);

/* Makes a client's sandbox, from the template or else from `source`. Gives E2B's Sandbox. */
int api_launch(struct server *server, const struct template *template, const struct sandbox *source,
	       json_t *config, json_t **answer, struct error *err);

int api_read_timeout(const struct settings *settings, const json_t *body, int64_t *timeout_ms,
		     struct error *err);

/* api_snapshots.c */
api_handler api_snapshot, api_fork, api_remove_snapshot;

/* By its id or its name. If it is here, it is locked. If a peer has it, the request goes there. */
int api_find_snapshot(struct request *request, const char *name, struct sandbox *snapshot,
		      struct error *err);

/* api_lists.c */
api_handler api_list, api_list_snapshots;

/* E2B's SandboxDetail and SnapshotInfo. */
json_t *api_describe(const struct server *server, const struct sandbox *sandbox);
json_t *api_describe_snapshot(const struct sandbox *snapshot);

bool api_snapshot_is_named(const struct sandbox *snapshot, const char *name);

json_t *api_time(int64_t ms);
uint64_t api_memory_bytes(const struct policy *ceiling);
json_int_t api_cpu_count(const struct policy *ceiling);
