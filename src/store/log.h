/* The audit logs: one file of JSON lines for each run that could reach out, named by its start. */
#pragma once

#include "base/json.h"

#define LOG_FORMAT_VERSION 1
#define LOG_BYTES_MAX (16 * MIB) /* more than a broker ever writes */
#define LOGS_KEPT 100            /* and those of runs that are not over */

/* The run that a log or a question belongs to. */
struct run_label {
	const char *name;
	const char *project; /* the workspace, or else the folder that hutch was started in */
	const char *command;
};

/* Names the run, and returns its new log, which counts as in use until every copy is closed. */
int log_create(struct pool *pool, const char *state_folder, struct run_label *run,
	       struct error *err);

/* Opens the log in a lasting sandbox's folder, for another start. */
int log_continue(int folder_fd, const struct run_label *run, struct error *err);

/* Appends the last LOG_BYTES_MAX of that log, or a little less, to `text`. */
int log_read_lasting(int folder_fd, struct text *text, struct error *err);

/* Adds a line, and frees `details`. Returns its size, or a negative errno. */
int log_append(int fd, const char *event, json_t *details);

/* The names of the runs that have logs, the oldest first. */
int log_list(struct pool *pool, const char *state_folder, struct strings *names, struct error *err);

/* Appends a log to `text`; with `only_start`, at least its first line. */
int log_read(const char *state_folder, const char *name, bool only_start, struct text *text,
	     struct error *err);
