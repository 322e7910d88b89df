/* The hosts that a person has approved for always, for each project. They count only with --ask. */
#pragma once

#include "base/json.h"

#define APPROVALS_FORMAT_VERSION 1
#define APPROVALS_BYTES_MAX MIB

/* Returns an object that has a list of hosts for each project, or NULL. */
json_t *approvals_load(const char *state_folder, struct error *err);

/* The same, from the file's bytes. */
json_t *approvals_parse(const char *bytes, size_t size, struct error *err);

/* `project` is spelled as by json_printable(). */
int approvals_add(const char *state_folder, const char *project, const char *host,
		  struct error *err);

/* Removes the host from every project, and returns from how many. */
int approvals_forget(const char *state_folder, const char *host, struct error *err);
