/*
 * The process behind a context. It owns the kernel, starts a new one when that has died, and takes
 * calls in turn.
 *
 * A connection brings one line of JSON: {"ask": an enum context_request}, and for a call "code",
 * "env" and "env_vars". A call is answered with the lines that the client gets and then an empty
 * one; to hang up is to interrupt it. The others are answered with the context's description.
 */
#pragma once

#include "front/envd/interpreter_kernel.h"

#define CONTEXT_PREFIX "context/"

enum context_request { CONTEXT_DESCRIBE, CONTEXT_EXECUTE, CONTEXT_RESTART, CONTEXT_REMOVE };

json_t *context_describe(const char *id, const struct language *language, const char *folder);

/* Returns -EADDRINUSE if there is one with that id. */
int context_start(const char *id, const struct language *language, const char *folder);

/* Appends the line for an error that has no traceback. */
void context_put_error(struct text *lines, const char *name, const char *value);
