/*
 * libhutch: runs commands in hutch's sandboxes.
 *
 * Each run is supervised by a child process, the hutch program. The library prints nothing, never
 * exits, sets no signal handler and has no global state. Any thread may call it, but only one at a
 * time may use a process, apart from hutch_cancel(), or change a policy.
 *
 * A function that returns int gives a negative errno on failure.
 */
#ifndef HUTCH_H
#define HUTCH_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct hutch_policy hutch_policy;
typedef struct hutch_prepared hutch_prepared;
typedef struct hutch_process hutch_process;

/* What a command wrote. If there was too much, `omitted` bytes are missing at offset `gap`. */
struct hutch_output {
	const char *bytes; /* a NUL follows them */
	size_t size, gap;
	uint64_t omitted;
};

/* The fields are those of `hutch run --result`. Later releases may add more at the end. */
struct hutch_result {
	const char *outcome; /* "exited", "timeout", "error" and so on; NULL while it runs */
	int exit_code;
	int started;
	const char *message; /* why hutch ended or refused the run; or NULL */
	uint64_t wall_ms, cpu_ms, peak_memory_bytes;
	const char *const *denials; /* a sentence for each, and then NULL */
	const char *json;           /* the whole record; NULL while it runs */
	struct hutch_output out, err;
	const char *
		error_code; /* with the outcome "error": "not-found", "busy" and so on; else NULL */
};

const char *hutch_version(void);

/* The policy of `hutch run` with no options. Returns NULL if memory runs out. */
hutch_policy *hutch_policy_new(void);

/*
 * Adds an option by its name, such as ("memory", "512M"). A switch takes NULL. After a failure,
 * nothing can be started with this policy, so a mistake can't leave a guard out.
 */
int hutch_policy_set(hutch_policy *policy, const char *option, const char *value);

/* What was wrong with the first option that failed; or NULL. */
const char *hutch_policy_error(const hutch_policy *policy);

void hutch_policy_free(hutch_policy *policy);

/*
 * These four start something and return at once. What hutch refuses shows in the result. Lists end
 * with NULL, and `policy` may be NULL. Relative paths, hutch.yaml and variables are the caller's.
 * If the caller dies, the command is cancelled; a lasting sandbox stays.
 */

/* Runs a command in a sandbox of its own. */
int hutch_run(const hutch_policy *policy, const char *const argv[], hutch_process **process);

/* Makes a lasting sandbox. */
int hutch_create(const char *name, const hutch_policy *policy, hutch_process **process);

/* Runs a command in that. The policy may have "timeout" and "env". */
int hutch_exec(const char *name, const hutch_policy *policy, const char *const argv[],
	       hutch_process **process);

/* Any other subcommand, such as { "rm", "dev", NULL }. Its output is the result's. */
int hutch_manage(const char *const words[], hutch_process **process);

/*
 * Keeps `spares` fresh sandboxes ready, from 1 to 4096, for commands that share a policy. Returns
 * at once. They have the caller's folder, variables, ids and resource limits as of this call, and
 * they end with the caller.
 */
int hutch_prepare(const hutch_policy *policy, unsigned spares, hutch_prepared **prepared);

/*
 * As hutch_run(), with the same result, but sooner. No sandbox is used twice. `more` adds options,
 * and may be NULL; with any but "env", nothing is gained. Threads may call this at the same time.
 * It waits while some twenty earlier commands have yet to be taken up.
 * Gives -EPIPE if the processes behind `prepared` have been killed.
 */
int hutch_run_prepared(const hutch_prepared *prepared, const hutch_policy *more,
		       const char *const argv[], hutch_process **process);

/*
 * Cancels its commands that still run, and waits until nothing is left. One whose output is full
 * can't end, and is given up on after 5 seconds, so free the processes first.
 */
void hutch_prepared_free(hutch_prepared *prepared);

/*
 * Hands over the pipe to the command's stream 0, 1 or 2, which the caller must close. It is as
 * any pipe: it blocks, and may raise SIGPIPE. Call this before hutch_wait(), which serves the rest.
 * Read an output or close it: while it is full, the run can't end, even after hutch_cancel().
 */
int hutch_take_stream(hutch_process *process, int stream);

/* Copies bytes for standard input, which is closed after them. Call it before hutch_wait(). */
int hutch_feed(hutch_process *process, const void *bytes, size_t size);

/* How much of each output to keep, half from its start and half from its end. Default: 1 MiB. */
int hutch_limit_output(hutch_process *process, size_t bytes);

/* A descriptor to poll. When it is readable, call hutch_wait() with no timeout. */
int hutch_fd(const hutch_process *process);

/*
 * Feeds input and gathers output, until the end or for `timeout_ms`; -1 is for ever. Returns 0
 * once it has ended, and -EAGAIN if it still runs.
 */
int hutch_wait(hutch_process *process, int timeout_ms);

/* Has the command and all that it started killed, with the outcome "cancelled". Doesn't wait. */
int hutch_cancel(hutch_process *process);

/* As of the last hutch_wait(), and valid until the next. Returns NULL if memory runs out. */
const struct hutch_result *hutch_result(hutch_process *process);

/* If it still runs, cancels it, drops its unread output, and waits for its end. */
void hutch_free(hutch_process *process);

#ifdef __cplusplus
}
#endif
#endif
