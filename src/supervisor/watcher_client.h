/*
 * The supervisor's side of the watcher; see workspace/watcher.h. A run has one from its start to
 * its end, and a lasting sandbox for as long as it has a process. With no folder to watch there is
 * none.
 */
#pragma once

#include "result/result.h"
#include "workspace/watcher.h"

struct supervisor;

struct watching {
	struct workspace workspace; /* until the watcher has it */
	struct pool pool;
	const char *state_folder, *top; /* of the store, once a run has begun */
	bool has_run;                   /* that has yet to be recorded */
	bool is_asked, is_asked_to_finish;
	int64_t started_ns;
	int channel_fd;
	pid_t pid;
};

#define WATCHING_CLOSED ((struct watching){ .workspace = WORKSPACE_CLOSED, .channel_fd = -1 })

/* For a plan to survey with. That leaves the store locked, until one of the next three is called.
 */
struct workspace *watching_open(struct watching *watching);

/* Once the plan is complete. A lasting sandbox begins a run here only if it has a guest. */
int watching_begin(struct supervisor *supervisor, struct error *err);

/* Before a command in a lasting sandbox. It begins a run unless there is one. */
int watching_begin_command(struct supervisor *supervisor, struct error *err);

/* Drops the survey, and a run that has no watcher yet. */
void watching_drop(struct watching *watching);

/* Tells of what the survey has found of earlier runs. */
void watching_take_findings(struct watching *watching, struct result *result);

/* Starts the watcher, if a run has just begun. If that fails, the run is ended. */
void watching_start(struct supervisor *supervisor);

/* For a watcher that was started before the sandbox had a /proc. */
void watching_lend_proc(const struct watching *watching, int proc_fd);

/* For when `channel_fd` can be read. If the watcher has failed, the run is ended. */
void watching_hear(struct supervisor *supervisor);

/* `label` may be NULL. The watcher works while the caller does, until watching_wait(). */
void watching_ask(struct supervisor *supervisor, enum watcher_request request, const char *label);

/* Adds the answer to `result`, if one is due. */
void watching_wait(struct supervisor *supervisor, struct result *result);

/* Carries the plan's private copies over, other than those of git config. */
void watching_write_back(struct supervisor *supervisor, struct result *result);

/* A command line, cut to the size of a label. */
const char *watching_label(struct pool *pool, const struct strings *command);

void watching_close(struct watching *watching);
