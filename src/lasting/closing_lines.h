/*
 * The closing lines of a command that has failed in a lasting sandbox; see supervisor/blame.h. Only
 * the caller has seen its output, and only the server knows the layout, so the one asks the other.
 */
#pragma once

#include "lasting/server.h"

/* Adds them to `result`, if they are due and the server answers. `policy` may be NULL. */
void closing_lines_ask(int server_fd, const struct policy *policy,
		       const struct output_tail *terminal, const struct output_tail *streams,
		       struct result *result);

void closing_lines_answer(const struct server *server, struct client *client,
			  const struct blame_message *request);
