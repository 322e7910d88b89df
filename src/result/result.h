/* How a run ended. */
#pragma once

#include "base/console.h"
#include "policy/policy.h"

#define EXIT_TIME_LIMIT 124

#define EXIT_NOT_EXECUTABLE 126
#define EXIT_NOT_FOUND 127
#define EXIT_SIGNAL_BASE 128
#define EXIT_SPACE_LIMIT 137

#define RESULT_DENIALS_MAX 200

enum outcome {
	OUTCOME_EXITED,
	OUTCOME_SIGNALED,
	OUTCOME_TIMEOUT,
	OUTCOME_CPU_TIME,
	OUTCOME_OUT_OF_MEMORY,
	OUTCOME_DISK_FULL,
	OUTCOME_CANCELLED,
	OUTCOME_ERROR,
};

enum enforcement {
	ENFORCED_NOT,
	ENFORCED_BY_KERNEL,
	ENFORCED_BY_SUPERVISION,
};

/* What hutch has done about something. */
enum action {
	ACTION_REPORTED,
	ACTION_DISARMED,
	ACTION_HELD_BACK,
	ACTION_COVERED_AGAIN,
	ACTION_REFUSED,
	ACTION_BLOCKED,
};

/* Something that the command did, or could have done, that the user should be told of. */
struct denial {
	enum action action;
	const char *target;
	const char *message;
};

/* How Ctrl-C ended the command, if it did. */
enum interruption {
	INTERRUPTED_NOT,
	INTERRUPTED_WITH_JOB, /* the terminal signalled hutch's whole job */
	INTERRUPTED_ALONE,    /* the key went to the sandbox's pty, so no one else knows of it */
};

struct result {
	struct pool pool;
	bool started;
	enum outcome outcome;
	int exit_code;
	enum interruption interruption;
	const char *message;        /* why hutch ended or refused the run; else NULL */
	enum error_kind error_kind; /* with OUTCOME_ERROR */
	uint64_t wall_ms, cpu_ms, peak_memory_bytes, scope_us;
	enum enforcement limits[LIMIT_COUNT];
	bool bounds_temp;
	const char *sandbox;  /* the name that its changes are kept under; or NULL */
	size_t changed_files; /* in the live workspace, outside git's folders */
	struct strings layers;
	struct denial *denials;
	size_t denial_count;
	struct strings notes; /* what hutch did on the command's behalf */
	struct strings told;  /* what the user has been shown during the run */
};

static inline void result_free(struct result *result)
{
	pool_free(&result->pool);
}

const char *outcome_name(enum outcome outcome);
const char *action_name(enum action action);
enum action action_parse(const char *name); /* any other name is that of a report */
const char *enforcement_name(enum enforcement enforcement);

/* Sets the outcome, its exit code, and the message. */
void result_end(struct result *result, enum outcome outcome, const char *format, ...)
	PRINTF_LIKE(3, 4);

/* Ends it with OUTCOME_ERROR. */
void result_fail(struct result *result, const struct error *err);

void result_deny(struct result *result, enum action action, const char *target, const char *format,
		 ...) PRINTF_LIKE(4, 5);

void result_note(struct result *result, const char *format, ...) PRINTF_LIKE(2, 3);

/* Adds the notes and denials of another. */
void result_add_findings(struct result *result, const struct result *other);

/* A result as packed lists, which a server hands to a caller. */
enum result_part {
	RESULT_NUMBERS,
	RESULT_MESSAGE,
	RESULT_SANDBOX,
	RESULT_LAYERS,
	RESULT_NOTES,
	RESULT_DENIALS,
	RESULT_PART_COUNT
};

/* The first returns a memory file. Each gives a negative errno on failure. */
int result_write(const struct result *result);
int result_read(struct result *result, int fd);

/* Keeps pointers to the strings. Returns false if the parts make no result. */
bool result_unpack(struct result *result, const struct strings parts[RESULT_PART_COUNT]);

/* After a short run, result_tell() won't repeat this. */
void result_mark_told(struct result *result, const char *text);

/* Prints the notes, the denials and the message. */
void result_tell(const struct result *result);
