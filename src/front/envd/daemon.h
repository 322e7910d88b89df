/*
 * What outlasts a request, such as a command or a watch, has a process of its own. Later requests
 * find it by its abstract socket, which is private to the sandbox and goes with the process.
 */
#pragma once

#include "front/envd/request.h"

/* As fork(). The child has a session of its own, /dev/null for its streams, and only `keep`. */
pid_t daemon_fork(const int *keep, size_t count);

/* Each returns a negative errno on failure: -EADDRINUSE if it is taken, -ESRCH if it isn't there.
 */
int daemon_listen(const char *name);
int daemon_connect(const char *name);

/* What follows `prefix` in the names that have it. */
struct strings daemon_list(struct pool *pool, const char *prefix);

/* Sends JSON, which it takes over, as one line. */
int daemon_send(int fd, json_t *message);

/*
 * Receives such a line. `unread` starts empty, and keeps what came after it. Returns as
 * request_wait() does, or -ESRCH if the other side has closed. With no `request`, it just blocks.
 */
int daemon_receive(const struct request *request, int fd, struct text *unread, uint64_t deadline_ms,
		   json_t **message);
