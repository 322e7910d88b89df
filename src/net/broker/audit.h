/*
 * The record of decisions: the audit log, the list that the sandbox can read, and the summary at
 * the end. A line is never dropped to make room, so a flood can't push out what came before it.
 */
#pragma once

#include "net/broker/refusal.h"

/* Past this, only the first decision of each kind is logged. */
#define AUDIT_BYTES_FOR_REPEATS (4 * MIB)
#define AUDIT_KINDS_MAX 1000 /* allowed ones, and as many refused */
#define AUDIT_SHOWN_INSIDE_MAX 200
#define AUDIT_SUMMED_UP_MAX 32
#define AUDIT_NEWS_MAX 8 /* kinds of refusal that are told at once, between two summaries */

struct counters {
	struct refusal refusal;
	struct target target;
	uint64_t times;
};

struct audit {
	int log_fd, refusals_fd; /* -1 where there is none */
	int write_error;
	uint64_t log_bytes;
	uint64_t allowed, refused, unlogged, reported;
	uint64_t warned; /* these count among the refused, but were sent */
	struct pool pool;
	void *kinds; /* a tsearch() tree */
	size_t allowed_kinds, refused_kinds, told_kinds;
	struct counters *counters[AUDIT_KINDS_MAX];
};

/* A connection or a request that was allowed. */
struct audit_entry {
	const struct target *target;
	const char *rule;
	const char *address;       /* of a connection; or NULL */
	const char *method, *path; /* of a request; or NULL */
	struct strings secrets;    /* the variables whose secrets it carried */
};

void audit_allow(struct audit *audit, const struct audit_entry *entry);
void audit_refuse(struct audit *audit, const struct target *target, const struct refusal *refusal);

/* Sends the supervisor a summary of what was refused since the last. */
void audit_report(struct audit *audit, int channel_fd);

/* Ends the log, and does that. */
void audit_finish(struct audit *audit, int channel_fd);
