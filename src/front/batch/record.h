/* A job's result as JSON. Each function gives a new reference, or NULL. No I/O. */
#pragma once

#include <hutch.h>

#include "base/json.h"

#define RECORD_VERSION 1
#define RECORD_START "{\"version\":1,\"id\":" /* of each line of results */
#define RECORD_BYTES_MAX (256 * MIB)
#define RECORD_FLAGS (JSON_COMPACT | JSON_REAL_PRECISION(6))

#define AUTO_JSON __attribute__((cleanup(json_decrefp)))

json_t *record_of_run(const struct hutch_result *result);

/* For a job that did not run. */
json_t *record_of_error(const char *message);

/* Makes it an error after all, and keeps what is known of the run. */
void record_set_error(json_t *record, const char *message);

/* A copy that begins with the job's id and line. */
json_t *record_label(json_t *record, json_t *id, uint64_t line);

/* Whether one from a file or another machine has what every result has. */
bool record_is_valid(const json_t *record);

json_t *record_parse(const char *bytes, size_t size);

/* Adds any JSON, with no newline. A failure shows in the text. */
void record_put(struct text *text, const json_t *json, size_t flags);
