/* JSON-RPC 2.0, one message to a line. No I/O. */
#pragma once

#include "base/json.h"

#define RPC_LINE_BYTES_MAX (8 * MIB)

enum rpc_code {
	RPC_NOT_JSON = -32700,
	RPC_INVALID = -32600,
	RPC_NO_METHOD = -32601,
	RPC_BAD_PARAMETERS = -32602,
	RPC_BAD_VERSION = -32022,
};

struct rpc_message {
	json_t *whole;      /* it owns the rest */
	json_t *id;         /* NULL for a notification, or if it can't be told */
	const char *method; /* NULL if there is nothing to do */
	json_t *parameters; /* an object, or NULL */
	enum rpc_code code; /* unless 0, the error to answer with */
	char problem[256];
};

struct rpc_reader {
	struct text line;
	bool is_too_long;
};

/* Takes bytes up to a line's end, and returns how many. Free `message->whole` afterwards. */
size_t rpc_read(struct rpc_reader *reader, const char *bytes, size_t size,
		struct rpc_message *message);

enum presence {
	OPTIONAL,
	REQUIRED,
	REQUIRED_ANY, /* a string that may have NUL characters */
};

/* An argument of a tool. A list of them ends with one that has no name. */
struct parameter {
	const char *name;
	json_type type; /* JSON_STRING; JSON_REAL, above 0; JSON_INTEGER, from 1; or JSON_TRUE */
	enum presence presence;
	const char *description;
};

#define RPC_NUMBER_MAX 1000000000

json_t *rpc_describe(const struct parameter *parameters);

/* A null counts as absent. */
int rpc_check(const struct parameter *parameters, json_t *arguments, struct error *err);
