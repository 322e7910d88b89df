/*
 * The server is the supervisor of one lasting sandbox. It holds the sandbox's lock, and serves its
 * control socket. Its clients are the user's own commands; init and the reapers get the trust that
 * a run's init gets. Private to src/lasting.
 */
#pragma once

#include <sys/queue.h>

#include "init/exec.h"
#include "lasting/control.h"
#include "plan/renewal.h"
#include "store/recipe.h"
#include "supervisor/supervisor.h"
#include "supervisor/terminal/backlog.h"

enum client_state {
	CLIENT_NEW,
	CLIENT_RUNNING, /* its command */
	CLIENT_KILLING, /* init is ending all that its command started */
	CLIENT_DONE,
	CLIENT_ATTACHING, /* it waits for another terminal to let go of command `number` */
	CLIENT_PAUSING,
	CLIENT_STOPPING,
	CLIENT_DRAINING, /* it waits for the commands to end, and will then be yielded to */
	CLIENT_YIELDING,
};

struct client {
	LIST_ENTRY(client) link;
	struct socket_end {
		struct client *client;
		int fd;
	} caller, reaper, output; /* the last is the pty, while it is detached */
	enum client_state state;

	int number;
	const char *program, *directory;
	const char *label; /* for the record of its changes */
	uint64_t start_ms, timeout_ms;
	uint64_t due_ms; /* when to ask its command to end, or to make it; or 0 */
	uint64_t memory_kills, refused_tasks; /* the cgroup's counts at its start */
	uint64_t sudo_count;                  /* the supervisor's, likewise */
	bool is_suspended;
	int exec_error, wait_status;
	struct result result;

	bool is_detachable; /* all three of its streams are the terminal */
	int terminal_fd;    /* then the pty's master; else -1 */
	bool is_detached, was_attached;
	struct backlog backlog;
};

struct server {
	struct layer *layer;
	struct recipe recipe;
	struct policy policy;
	struct supervisor supervisor;
	struct renewal_pools renewals;
	int listen_fd, epoll_fd, log_fd;
	LIST_HEAD(, client) clients;

	struct result findings; /* what no one has been told yet */
	struct pool pool;
	struct strings told; /* reports that an inspection would make again and again */

	uint64_t sudo_count; /* the supervisor's, when the sandbox was last without a process */
	int last_service;    /* the last command that left processes behind */
	uint64_t held_at_ms;
	bool is_suspended; /* by `hutch pause` */
	uint64_t suspended_cpu_ms, suspended_check_ms;
	int temp_fd; /* the private folders of the last start, for the next; or negative */
	uint64_t inspect_at_ms;
	int inspected_number; /* the last command that had left nothing running when it was
				 inspected */
};

/* Whether no process has lived since the last inspection, so that all that is new is the user's. */
static inline bool server_is_quiet(const struct server *server)
{
	return server->inspected_number == server->supervisor.lasting.exec_number;
}

/* server.c. The layer is locked. `starter_fd` is sent DONE or FAILED. */
void server_run(struct layer *layer, int starter_fd, void (*notice)(const char *text));

/* clients.c */

/* Handles one event of `epoll_fd`. */
void clients_serve(struct server *server);

/* Makes `fd` that end's socket, in place of any other. Takes it over, even on failure. */
int client_watch(const struct server *server, struct socket_end *end, int fd);

/* For a message that the caller waits for. If it is lost, both sides see the other as gone. */
void client_answer(const struct client *client, struct server_message message);

/* Sends a NOTICE or a QUESTION. */
void client_tell(const struct client *client, enum server_message_kind kind, const char *text,
		 bool is_minor);

void client_refuse(struct client *client, const struct error *err);
void client_send_result(struct client *client, int wait_status, const struct result *result);
void client_free(struct client *client);

/* Stops the sandbox, and gives `client` that state meanwhile. */
void clients_stop_for(struct server *server, struct client *client, enum client_state state);

/* lending.c */
void lending_pause(struct server *server, struct client *client);
void lending_yield(struct server *server, struct client *client);
int lending_yield_if_idle(struct server *server, struct client *client, struct error *err);

/* For a client that is PAUSING or DRAINING. */
void lending_on_caller_gone(struct server *server, struct client *client);

/* Does what is due, and returns how long it is until the next thing is. */
uint64_t lending_check(struct server *server);

/* Those that have made no request yet wait while it doesn't. */
void lending_admit_callers(const struct server *server, bool admits);

/* pause.c */
void pause_hold(struct server *server);

/* Does nothing while `hutch pause` is in force. */
void pause_release(struct server *server);

/* Begins or ends `hutch pause`. */
int pause_set(struct server *server, struct client *client, bool suspends, struct error *err);

/* Does what is due, and returns how long it is until the next thing is. */
uint64_t pause_check(struct server *server);

/* execs.c */
int execs_start(struct server *server, struct client *client, struct exec_message request,
		struct error *err);
void execs_receive_from_reaper(struct server *server, struct client *client);

/* Has init end all that the command started. */
void execs_kill(struct server *server, struct client *client);

/* Does what is due, and returns how long it is until the next thing is. */
uint64_t execs_check_deadlines(struct server *server);

/* For a command that the sandbox's own end has cut off. */
void execs_cut_off(struct server *server, struct client *client, const struct result *sandbox);

bool execs_are_running(const struct server *server);

/* detached.c */

/* Lets the caller go. `modes` is how the command has set its terminal up. */
void detached_begin(struct server *server, struct client *client, const char *modes);

/* Returns whether there was output. */
bool detached_read(const struct server *server, struct client *client);

/* For every command, once it has its result. */
void detached_on_end(struct server *server, struct client *client);

int detached_attach(struct server *server, struct client *newcomer, int number, struct error *err);

/* See DESCRIPTION_DETACHED. */
struct strings detached_list(const struct server *server, struct pool *pool);

/* findings.c */

/* Does what the end of a run does to the host's folders, and logs what that finds. */
void findings_collect(struct server *server, bool saw_sudo, enum watcher_request request,
		      const char *label);

/* Moves them to `result`. */
void findings_move(struct server *server, struct result *result);

void findings_log(const struct server *server, const struct result *result);
void findings_log_line(const struct server *server, const char *event, const char *format, ...)
	PRINTF_LIKE(3, 4);

/* refresh.c */
/* It leaves the workspace's store locked, even on failure, until a run is begun or the
 * survey dropped. */
int refresh(struct server *server, struct result *result, struct error *err);
