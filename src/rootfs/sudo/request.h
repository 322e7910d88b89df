/* What sudo's command line asks for. Reading it does no I/O; the kernel bounds its size. */
#pragma once

#include "base/pool.h"

enum action {
	ACTION_RUN,
	ACTION_NOTHING, /* -v, -k and -K concern a cached password, and there is no password */
	ACTION_LIST,
	ACTION_HELP,
	ACTION_VERSION,
};

struct request {
	enum action action;
	const char *user, *group, *directory; /* or NULL */
	bool wants_login, wants_shell, wants_background;
	bool keeps_home;
	struct strings variables; /* NAME=VALUE */
	struct strings command;
};

extern const char REQUEST_HELP[];

/* `argv` begins with the program's name, and ends with NULL. */
int request_parse(struct pool *pool, char *const *argv, struct request *request, struct error *err);

/* The command as one line for a shell. As in other sudos, $ keeps its meaning. */
const char *request_shell_line(struct pool *pool, const struct request *request);
