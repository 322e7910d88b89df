/* The programs that make up an engine. The end of any one of them is the engine's. */
#pragma once

#include <sys/types.h>

#include "base/pool.h"

#define CHILDREN_MAX 3
#define CHILD_FDS_MAX 8
#define CHILDREN_LOG_BYTES 400

struct children {
	struct {
		pid_t pid;
		const char *name;
	} items[CHILDREN_MAX];
	size_t count;
	int log_ends[2]; /* a pipe for all that they and the guest's kernel print */
	char log[CHILDREN_LOG_BYTES + 1]; /* the last of it */
};

struct child {
	const char *name;
	struct strings words;
	int (*confine)(const void *argument, struct error *err); /* runs in the child; or NULL */
	const void *argument;
	int input_fd, output_fd; /* 0 for none */
	int fds[CHILD_FDS_MAX];  /* it inherits these, under the same numbers */
	size_t fd_count;
};

int children_open(struct children *children, struct error *err);
int children_start(struct children *children, const struct child *child, struct error *err);
void children_read_log(struct children *children);

/* Runs a child that prints little to its end, and gives its output. No other may be running. */
int children_ask(struct children *children, const struct child *child,
		 char answer[CHILDREN_LOG_BYTES], struct error *err);

/* Fails if one has ended, within that time. */
int children_check(struct children *children, unsigned timeout_ms, struct error *err);

/* Adds the last that they printed. */
int children_explain(struct children *children, struct error *err);

/* Adds words that are parted by spaces. */
void child_add_words(struct pool *pool, struct child *child, const char *format, ...)
	PRINTF_LIKE(3, 4);

/* Has the child inherit it, and returns it. */
int child_pass(struct child *child, int fd);

/* Moves the caller into a user namespace of its own, in which its ids are these. */
int child_enter_namespace(uid_t uid, gid_t gid, struct error *err);
