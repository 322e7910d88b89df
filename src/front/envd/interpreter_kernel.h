/*
 * A kernel is a language's runtime, running a program from kernels/ that it is given on standard
 * input. What the code prints goes to descriptors 1 and 2.
 *
 * From descriptor 3 it reads strings that end in NUL; an empty one ends a list. First comes the
 * list of its modules, as name and source. Each call is then a list of NAME=VALUE to set for good,
 * another to set for the call, and the code.
 *
 * To descriptor 4 it writes results and errors, as the lines of JSON that the client gets, in
 * ASCII. An empty line ends the call. SIGINT interrupts one.
 */
#pragma once

#include <sys/types.h>

#include "base/json.h"

struct language {
	const char *name, *alias;
	const char *words[4];
	const char *source;
	const char *modules[9];
};

/* The last has no name. */
extern const struct language LANGUAGES[];

/* With "", finds Python. Returns NULL if there is none of that name. */
const struct language *language_find(const char *name);

/* `env` holds the sandbox's variables, and may be NULL. */
bool language_is_installed(const struct language *language, const json_t *env);

enum kernel_output { KERNEL_STDOUT, KERNEL_STDERR, KERNEL_EVENTS, KERNEL_OUTPUT_COUNT };

/* Its descriptors don't block. */
struct kernel {
	pid_t pid; /* also that of its process group; 0 if it doesn't run */
	int input_fd, output_fds[KERNEL_OUTPUT_COUNT];
	struct text unsent, unread[KERNEL_OUTPUT_COUNT];
	json_t *env; /* the sandbox's variables, as it has been told them */
	long long call_count;
};

#define KERNEL_NONE ((struct kernel){ .input_fd = -1, .output_fds = { -1, -1, -1 } })

int kernel_start(struct kernel *kernel, const struct language *language, const char *folder,
		 json_t *env);

/* Kills its process group. Returns its wait status. */
int kernel_stop(struct kernel *kernel);

/* Whether a runtime that started with `env` might have been set up differently. */
bool kernel_is_stale(const struct kernel *kernel, json_t *env);

/* Adds to `unsent`. */
void kernel_add_call(struct kernel *kernel, json_t *env, json_t *call_env, const char *code);
