/*
 * Standard streams that aren't terminals go to the command as they are, but for two cases, in which
 * a file is relayed through a pipe. With an input file's descriptor, its owner could chmod it or
 * open it again to write; a sealed copy serves too, and lets the command seek. And opening
 * /dev/stdout checks the owner of what it leads to, and a command that root started doesn't own
 * root's files; root's pipes are opened up for the same reason. In a lasting sandbox all output is
 * relayed, so that no service keeps the caller's pipes open; and so it is for an engine, which must
 * not block on it.
 */
#pragma once

#include "base/pool.h"
#include "init/identity.h"
#include "init/session.h"
#include "result/result.h"
#include "supervisor/complaints.h"
#include "supervisor/terminal/pump.h"

#define STREAMS_WAITS 3
#define STREAMS_COPY_BYTES_MAX (64 * MIB)

struct streams {
	struct pump pumps[STREAMS_WAITS];
	int our_ends[STREAMS_WAITS], their_ends[STREAMS_WAITS];
	uint64_t bytes_per_second; /* --io-rate, since we do this I/O outside the cgroup; or 0 */
	uint64_t paid_until_us[STREAMS_WAITS];
	bool relays_output;         /* all of it */
	int own_fds[STREAMS_WAITS]; /* for the caller's pipes: descriptors that don't block */
	bool is_file[STREAMS_WAITS];
	uint64_t file_bytes;     /* of output that went to files */
	uint64_t copy_bytes_max; /* an input file up to this size is copied, and not relayed */
	bool is_input_copied;
	off_t input_start;
	struct output_tail tail;
	int write_error; /* a negative errno, if output was lost */
};

void streams_init(struct streams *streams);

/* Call after terminal_open(). */
int streams_open(struct streams *streams, struct pool *pool, const struct identity *identity,
		 struct session *session, struct error *err);

/* Once init has its copies. */
void streams_close_theirs(struct streams *streams);

void streams_waits(const struct streams *streams, struct pollfd waits[STREAMS_WAITS]);
void streams_relay(struct streams *streams, const struct pollfd waits[STREAMS_WAITS]);

/* Passes on the last output, once the command is gone. */
void streams_drain(struct streams *streams);

/* Lost output is an error, unless the result has a reason already. */
void streams_report(const struct streams *streams, struct result *result);

void streams_close(struct streams *streams);
