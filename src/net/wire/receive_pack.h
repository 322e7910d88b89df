/*
 * What a push says before its pack, as gitprotocol-pack(5) has it. Whatever two servers could read
 * differently is malformed.
 */
#pragma once

#include "base/cursor.h"
#include "base/pool.h"

#define RECEIVE_PACK_BYTES_MAX (4 * MIB)
#define RECEIVE_PACK_REF_BYTES_MAX 1024

struct ref_update {
	const char *ref;
	bool deletes;
};

enum receive_pack_status {
	RECEIVE_PACK_INCOMPLETE,
	RECEIVE_PACK_WHOLE,
	RECEIVE_PACK_MALFORMED,
	RECEIVE_PACK_OVERSIZED,
};

struct receive_pack {
	enum receive_pack_status status;
	struct ref_update *updates;
	size_t count;
	struct strings options;
	bool wants_report, wants_sideband;

	/* Private. */
	enum {
		RECEIVE_PACK_AT_COMMANDS,
		RECEIVE_PACK_AT_CERTIFICATE,
		RECEIVE_PACK_AT_OPTIONS
	} section;
	size_t scanned;
	bool has_begun, has_options;
};

/* `body` is all that has come so far. Goes on where the last call ended, and sets the status. */
void receive_pack_read(struct pool *pool, struct receive_pack *push, struct cursor body);

/* Adds the server's answer that turns down each update, for the reason at the same index. */
void receive_pack_write_refusal(const struct receive_pack *push, const char *const *reasons,
				struct text *out);
