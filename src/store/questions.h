/*
 * Questions that wait for a person. Each is a file, ID.ask, in a folder that no sandbox sees. The
 * run that asks holds a lock on it. To answer is to rename it, so of two answers, or of an answer
 * and the time limit, just one wins.
 */
#pragma once

#include "net/rules/host.h"
#include "store/answer.h"
#include "store/log.h"

#define QUESTION_FORMAT_VERSION 1

struct question {
	const char *id;
	const char *stem; /* the file's path, without its suffix */
	int fd;           /* -1 once it is closed */
};

int question_post(struct pool *pool, const char *state_folder, const struct run_label *run,
		  const struct target *target, uint64_t timeout_ms, struct question *question,
		  struct error *err);

/* Closes the question if it has an answer. With `is_late` it closes it in any case. */
enum answer question_collect(struct question *question, bool is_late);

/* Returns the open questions of every run, the oldest first; or NULL. */
json_t *questions_list(const char *state_folder, struct error *err);

int question_answer(const char *state_folder, const char *id, enum answer answer,
		    struct error *err);

/* "once", "run", "always", "no" or "none". */
const char *answer_name(enum answer answer);
