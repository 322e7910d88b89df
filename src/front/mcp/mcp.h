/*
 * hutch-mcp distrusts its client's arguments. They reach the sandbox as a command's words or input,
 * and the host only as a snapshot's checked name. A sandbox's name only chooses among the server's.
 * Private to src/front/mcp.
 */
#pragma once

#include <hutch.h>
#include <poll.h>
#include <sys/queue.h>

#include "front/mcp/rpc.h"

#define MCP_CALLS_MAX 64 /* jobs among them */
#define MCP_JOBS_MAX 32
#define MCP_ATTACHED_MAX 16
#define MCP_FORKS_MAX 64
#define MCP_SANDBOXES_MAX (1 + MCP_ATTACHED_MAX + MCP_FORKS_MAX)
#define MCP_FRESH_MAX 64
#define MCP_OUTPUT_BYTES (32 * KIB)
#define MCP_DEFAULT_TIMEOUT_S 120

struct sandbox {
	const char *name;
	bool has_cow;
	bool is_copy;       /* a snapshot or a fork restarts it */
	const char *budget; /* a limit that a restart would renew; or NULL */
};

/* Fresh sandboxes in the likeness of a lasting one. */
struct fresh {
	struct pool pool;
	struct strings words;     /* its options, when these were prepared */
	hutch_prepared *prepared; /* NULL until the first is wanted */
};

struct server {
	struct pool pool;

	/* All that the client can reach: the user's, and then their forks. The first is the
	 * default. */
	struct sandbox sandboxes[MCP_SANDBOXES_MAX];
	struct fresh fresh[MCP_SANDBOXES_MAX]; /* for each of those */
	size_t sandbox_count;
	const char *fork_prefix; /* a number from 1 follows it */
	unsigned fork_count, forks_max;
	unsigned fresh_max; /* at a time */

	int cleanup_fds[2 + MCP_ATTACHED_MAX]; /* to close one has sandboxes stopped or removed */
	size_t cleanup_count;
	struct rpc_reader reader;
	TAILQ_HEAD(, call) calls;
	size_t call_count;
	int last_job;
	struct strings snapshots;
	bool is_broken; /* the client takes no more */
};

struct call {
	TAILQ_ENTRY(call) link;
	struct server *server;
	const struct tool *tool;
	const struct sandbox *sandbox; /* once it has begun */
	json_t *id;                    /* NULL once no answer is wanted */
	json_t *arguments;
	hutch_process *process;
	bool is_stateless; /* the request names its own revision */
	bool has_begun, has_ended;
	bool is_fresh;
	int step;
	int job;         /* its number, if it runs in the background */
	uint64_t due_ms; /* when to look at it again, though nothing has happened; or 0 */

	/* Unless NULL, it is called on every turn while the process runs, and names what to poll.
	 */
	void (*attend)(struct call *call);
	struct pollfd streams[2];
	struct exchange *exchange; /* run_code's; or NULL */

	json_t *progress_token; /* or NULL */
	uint64_t came_ms, progress_due_ms;

	/* The answer. */
	struct text text;
	json_t *images;     /* more content; or NULL */
	json_t *structured; /* its structuredContent; or NULL */
	bool has_failed;
	enum error_kind error_kind;
};

enum call_state {
	CALL_DONE,
	CALL_GOES_ON,
};

struct tool {
	const char *name, *description;
	struct parameter parameters[5];

	/*
	 * Called at the start, with no result, and then at the end of each process that it starts.
	 * Returns a call_state, or an error for the model to read.
	 */
	int (*advance)(struct call *call, const struct hutch_result *last, struct error *err);
	bool is_serial; /* one such call runs at a time; and once begun, it is not cancelled */
	bool only_reads;
	bool is_for_job; /* and so takes no sandbox */
};

/* tools.c. It ends with one that has no name. */
extern const struct tool TOOLS[];

static inline const char *call_string(const struct call *call, const char *name)
{
	return json_string_value(json_object_get(call->arguments, name));
}

static inline double call_number(const struct call *call, const char *name, double fallback)
{
	const json_t *value = json_object_get(call->arguments, name);
	return json_is_number(value) ? json_number_value(value) : fallback;
}

static inline bool call_is_set(const struct call *call, const char *name)
{
	return json_is_true(json_object_get(call->arguments, name));
}

/* server.c */
void server_serve(struct server *server);
void call_answer(struct call *call);

/* commands.c. A `timeout_s` of 0 is none. */
int call_exec(struct call *call, const char *const *argv, double timeout_s, struct error *err);
void call_end_line(struct call *call);
int tool_run(struct call *call, const struct hutch_result *last, struct error *err);
int tool_job(struct call *call, const struct hutch_result *last, struct error *err);
int tool_diff(struct call *call, const struct hutch_result *last, struct error *err);
int tool_snapshot(struct call *call, const struct hutch_result *last, struct error *err);
int tool_restore(struct call *call, const struct hutch_result *last, struct error *err);
int tool_fork(struct call *call, const struct hutch_result *last, struct error *err);

/* code.c */
int tool_run_code(struct call *call, const struct hutch_result *last, struct error *err);
void exchange_free(struct exchange *exchange);

/* fresh.c. As hutch_exec() in the call's sandbox, but in a fresh one like it. */
int fresh_run(struct call *call, const hutch_policy *more, const char *const *argv,
	      struct error *err);
void fresh_close(struct server *server);

/* files.c */
int tool_read(struct call *call, const struct hutch_result *last, struct error *err);
int tool_write(struct call *call, const struct hutch_result *last, struct error *err);
int tool_edit(struct call *call, const struct hutch_result *last, struct error *err);
int tool_list(struct call *call, const struct hutch_result *last, struct error *err);

/*
 * share_lock.c. Servers of one name start and stop its sandbox under a lock, and the last to leave
 * stops it. This waits for the lock, and returns a descriptor for the other functions.
 */
int share_lock_open(const char *store, const char *name, struct error *err);
void share_lock_acquire(int fd, const char *name);
void share_lock_release(int fd, const char *name);
void share_lock_join(int fd, const char *name);
bool share_lock_have_others(int fd, const char *name);

/* sandbox.c. Makes or starts those that the user's words name. */
int sandboxes_open(struct server *server, const char *const *words, struct error *err);

/* Even if that failed. Waits until they are stopped or removed. */
void sandboxes_close(struct server *server);

/* A limit among the options that a start would renew; or NULL. */
const char *sandbox_find_budget(struct pool *pool, const struct strings *options);

bool sandbox_is_running(const struct sandbox *sandbox);

/* What the model should know of their rules. */
void sandboxes_describe(const struct server *server, struct text *text);
