/* Runs a command in a lasting sandbox, and relays its terminal, streams and signals. */
#pragma once

#include "result/result.h"
#include "store/layer.h"

/* Of the policy, only the command, --env and --timeout count. Always fills in `result`. */
void lasting_exec(struct layer *layer, const struct policy *policy,
		  void (*notice)(const char *text), struct result *result);

/* The same for a command that has been started on a terminal. `number` may be 0. */
void lasting_attach(struct layer *layer, int number, void (*notice)(const char *text),
		    struct result *result);
