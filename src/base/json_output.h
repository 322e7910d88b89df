/* What the JSON outputs share. */
#pragma once

#include "base/json.h"

/* Of every JSON document that hutch writes. Adding a field doesn't change it. */
#define JSON_FORMAT_VERSION 1

/* Writes the document and a newline, and frees it. Returns a negative errno on failure. */
int json_write(int fd, json_t *document);

/* The same, with jansson's flags for the layout. */
int json_write_as(int fd, json_t *document, size_t flags);

/* As json_write(), to standard output. Returns `status`, or the exit status for a failure. */
int json_print(json_t *document, int status);
