/*
 * Decides what the user's ssh-agent is asked on behalf of a sandbox. It distrusts the sandbox's ssh
 * as much as any other program there, so it checks the server's signature itself. No I/O.
 */
#pragma once

#include "net/ssh/grants.h"
#include "net/ssh/wire.h"

#define SSH_SESSION_ID_BYTES_MAX 64

enum ssh_request {
	SSH_REQUEST_OTHER,
	SSH_REQUEST_LIST,
	SSH_REQUEST_BIND,
	SSH_REQUEST_LOGIN,
	SSH_REQUEST_OBJECT,
};

/* Of one connection to the agent's socket. */
struct ssh_session {
	bool has_tried_binding, is_forwarded;
	const char *unbound_because; /* once it has tried */
	uint32_t hosts;              /* a bit for each that has the server's key */
	struct text id, host_key;
};

struct ssh_verdict {
	enum ssh_request request;
	const char *refusal;         /* NULL if the agent is to be asked */
	bool is_quiet;               /* the refusal matters only if a login follows */
	const struct ssh_host *host; /* that it concerns; or NULL */
};

/* Unless it refuses, it writes the message for the agent to `out`. Messages have no frame here. */
struct ssh_verdict ssh_judge(const struct ssh_grants *grants, struct ssh_session *session,
			     struct cursor message, uint64_t now, struct text *out);

/* Writes the sandbox's answer from the agent's. Returns what the user should know of it, or NULL.
 */
const char *ssh_answer(const struct ssh_grants *grants, enum ssh_request request,
		       struct cursor message, struct text *out);

void ssh_write_refusal(enum ssh_request request, const char *reason, struct text *out);

void ssh_session_free(struct ssh_session *session);
