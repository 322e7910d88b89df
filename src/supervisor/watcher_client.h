/*
 * The supervisor's side of the watcher; see workspace/watcher.h. A run has one from its start to
 * its end, and a lasting sandbox for as long as it has a process. With no folder to watch there is
 * none.
 */
#pragma once

#include "plan/core/plan.h"
#include "result/result.h"
#include "supervisor/limits/processes.h"
#include "workspace/watcher.h"

/* What is watched, and who acts on what the watcher finds. */
struct watched_sandbox {
	int pidfd; /* of its last process */
	bool has_mounts;
	struct processes *processes;
	void *context;
	void (*tell)(void *context, const char *news);
	int (*cover)(void *context, struct guard guard, struct error *err);
	void (*abort)(void *context, const struct error *err);
};

struct watcher_client {
	struct workspace workspace; /* until the watcher has it */
	struct watched_sandbox sandbox;
	struct pool pool;
	const char *state_folder, *top; /* of the store, once a run has begun */
	bool has_run;                   /* that has yet to be recorded */
	bool is_asked, is_asked_to_finish;
	int64_t started_ns;
	int channel_fd;
	pid_t pid;
	struct watcher_client *next; /* of a folder that came later; it is asked along with this */
};

#define WATCHER_CLIENT_CLOSED                                                                      \
	((struct watcher_client){ .workspace = WORKSPACE_CLOSED, .channel_fd = -1 })

/* For a plan to survey with. That leaves the store locked, until a run is begun or the survey
 * dropped. */
struct workspace *watcher_client_open(struct watcher_client *client);

/* Adds what the survey has found of earlier runs to `notes`. */
void watcher_client_take_findings(struct watcher_client *client, struct pool *pool,
				  struct strings *notes);

/* Begins a run, unless there is one. It is labelled with a lasting sandbox's name, or else with the
 * command. */
int watcher_client_begin(struct watcher_client *client, const char *name,
			 const struct strings *command, struct error *err);

/* Drops the survey, and a run that has no watcher yet. */
void watcher_client_drop(struct watcher_client *client);

/* Starts the watcher, if a run has just begun. From here on, any failure aborts the sandbox. */
void watcher_client_start(struct watcher_client *client, const struct watched_sandbox *sandbox);

/* For a watcher that was started before the sandbox had a /proc. */
void watcher_client_lend_proc(const struct watcher_client *client, int proc_fd);

/* For when `channel_fd` can be read. */
void watcher_client_receive(struct watcher_client *client);

/* `label` may be NULL. The watcher works while the caller does, until watcher_client_wait(). */
void watcher_client_ask(struct watcher_client *client, enum watcher_request request,
			const char *label);

/* Adds the answer to `result`, if one is due. */
void watcher_client_wait(struct watcher_client *client, struct result *result);

/* A command line, cut to the size of a label. */
const char *watcher_client_label(struct pool *pool, const struct strings *command);

void watcher_client_close(struct watcher_client *client);
