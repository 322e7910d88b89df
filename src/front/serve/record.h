/* What the server keeps of one sandbox, and its form in a file. Nothing here does I/O. */
#pragma once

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
	int64_t started_ms, end_ms; /* since 1970. A spare has neither */
	uint64_t template_bytes;    /* what it, or its first ancestor, began with; see quota.h */
	json_t *config;             /* E2B's NewSandbox. It is shared, so replace it to change it */

	struct registry *locked_in; /* while this copy has the right to change it; or NULL */
};

/* The node that an id names, or NULL if it is none. */
const char *id_node(const char *id);

void sandbox_identify(struct sandbox *sandbox, const char *id, const char *access,
		      const char *traffic);

/* The caller owns the `config` of the first, and the text of the second, which may be NULL. */
int record_parse(const char *text, size_t size, struct sandbox *sandbox, struct error *err);
char *record_format(const struct sandbox *sandbox);
