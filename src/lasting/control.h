/* How other commands reach a running sandbox: a socket in its folder, which its server listens on.
 */
#pragma once

#include "lasting/messages.h"
#include "result/result.h"
#include "store/layer.h"

#define CONTROL_SOCKET "control"
#define CONTROL_PAUSED "paused" /* an empty file, which counts only while the server lives */

/* For the holder of the layer's lock. */
int control_listen(const struct layer *layer, struct error *err);

/* Returns -ECONNREFUSED if the sandbox isn't running. */
int control_connect(const struct layer *layer, struct error *err);

bool control_is_running(const struct layer *layer);

/* For the server. */
int control_mark_paused(const struct layer *layer, bool is_paused);

/* "running", "paused" or "stopped". */
const char *control_state(const struct layer *layer);

/* Pauses a running sandbox, or lets a paused one go on. */
int control_suspend(const struct layer *layer, bool suspends, struct error *err);

/* Whether the peer is one of the user's own programs, and no sandbox or broker. `from_afar` says
 * what to make of one that our pid namespace doesn't hold. */
bool control_is_user(int fd, bool from_afar);

/* Fills in DESCRIPTION_PART_COUNT lists. Takes the connection over, or the failure to make one.
 * Returns -EAGAIN if no answer comes soon. */
int control_describe(struct pool *pool, int fd, struct strings *parts);

/* Sends `request` unless it is NULL, and waits for an answer. FAILED becomes an error. */
int control_ask(const struct layer *layer, int fd, const struct server_message *request,
		enum server_phase phase, struct server_message *answer, struct error *err);

/* For a connection that has closed with no answer. */
int control_explain_silence(const struct layer *layer, struct error *err);

/* Does nothing to a sandbox that isn't running. `result` gets what its server has to report. */
int control_stop(const struct layer *layer, struct result *result, struct error *err);

/* The same, with no summary of its changes. */
int control_stop_to_remove(const struct layer *layer, struct result *result, struct error *err);

/* The same for a run too. Takes the connection over, or the failure to make one. */
int control_stop_at(const struct layer *layer, int connection_fd, struct result *result,
		    struct error *err);

/*
 * Keeps a running sandbox from changing its layer. Unless `kind` is PAUSE, the caller may change
 * it. Returns the connection, or -ECONNREFUSED.
 */
int control_borrow(struct layer *layer, enum server_message_kind kind, struct error *err);

/* Whether the server is still there. Takes a negative one too. */
bool control_still_lends(int fd);

/* Waits until the sandbox runs again, and closes the connection. Takes a negative one too. */
int control_give_back(const struct layer *layer, int *fd, struct error *err);
