/*
 * How other commands reach a running sandbox: a socket in its folder, served by its server. Each
 * connection carries one request, whose value is CONTROL_VERSION:
 *
 *   MESSAGE_EXEC     answered by READY, any STOPPED and NEWS, and then EXITED with a result
 *   MESSAGE_UPDATE   with packed lists of enum update_part; answered by READY
 *   MESSAGE_LEND     answered by READY with the sandbox's handles, and packed lists of enum
 * lent_part MESSAGE_PAUSE    answered by READY, with its lock; its processes stand still until the
 * connection closes MESSAGE_YIELD    it stops, and READY brings its lock; it starts again when that
 * side closes MESSAGE_STOP     answered by EXITED with a result
 *
 * Any may be answered by FAILED instead.
 */
#pragma once

#include "base/channel.h"
#include "result/result.h"
#include "store/layer.h"

#define CONTROL_VERSION 1
#define CONTROL_SOCKET "control"
#define CONTROL_LISTS (CHANNEL_FDS_MAX - 1) /* its place among a message's descriptors */

enum update_part {
	UPDATE_ADDED,
	UPDATE_REMOVED,
	UPDATE_PART_COUNT
};

/* The text of that answer is a struct identity. */
enum lent_part {
	LENT_WRITABLE,
	LENT_HOME,
	LENT_DIRECTORY,
	LENT_GUEST_MOUNTS, /* GUEST_MOUNTS, if the root is on a VM's disk */
	LENT_PART_COUNT
};

/* The text of READY for an exec: the limits on what the caller writes for the command. */
struct output_limits {
	uint64_t bytes_per_second, bytes;
};

/* For the holder of the layer's lock. */
int control_listen(const struct layer *layer, struct error *err);

/* Returns -ECONNREFUSED if the sandbox isn't running. */
int control_connect(const struct layer *layer, struct error *err);

bool control_is_running(const struct layer *layer);

/* Sends `message` unless it is NULL, and puts the answer in `answer`. FAILED becomes an error. */
int control_ask(const struct layer *layer, int fd, const struct message *message,
		struct message *answer, struct error *err);

/* Does nothing to a sandbox that isn't running. `result` gets what its server has to report. */
int control_stop(const struct layer *layer, struct result *result, struct error *err);

/*
 * Keeps a running sandbox from changing its layer. With `must_stop`, the caller may change it.
 * Returns the connection, or -ECONNREFUSED.
 */
int control_borrow(struct layer *layer, bool must_stop, struct error *err);

/* Whether the server is still there. Takes a negative one too. */
bool control_still_lends(int fd);

/* Waits until the sandbox runs again, and closes the connection. Takes a negative one too. */
int control_give_back(const struct layer *layer, int *fd, struct error *err);
