/*
 * How `hutch ls`, `update`, `stop` and `log` reach a run. Its socket is abstract, so a start
 * touches no file and a kill leaves none. No sandbox's network holds it. Other users can connect or
 * take such a name, so each side checks its peer.
 */
#pragma once

#include "supervisor/request.h"

/* As sandbox_run(), but it takes requests meanwhile. They change `policy`, which is the request's.
 */
void run_serve(struct policy *policy, struct run_request request, struct result *result);

/* Returns -ECONNREFUSED if the user has no such run. */
int run_connect(const char *name);

/* As control_describe(), with -ECONNREFUSED if the user has no such run. */
int run_describe(struct pool *pool, const char *name, struct strings *parts, struct error *err);

/* For the subcommands that need a stored sandbox: refuses the name of a run that is going on. */
int run_refuse_name(const char *name, struct error *err);

/* The names of the runs that have our state folder, and perhaps others that run_connect() refuses.
 */
struct strings run_list(struct pool *pool);
