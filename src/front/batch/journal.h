/*
 * The results of a batch that is not finished yet. Each is written here before it is printed.
 *
 *   hutch-batch 1 RUN
 *   KEY RESULT          for each job, with the key of its id and its line's text
 */
#pragma once

#include "front/batch/lines.h"
#include "front/batch/record.h"
#include "front/batch/table.h"

#define JOURNAL_RUN_DIGITS 12

struct journal {
	const char *path;
	char run[JOURNAL_RUN_DIGITS + 1]; /* random, and the same after a resume */
	bool is_resumed;
	uint64_t earlier_count;
	struct lines lines;
	struct table offsets;
};

#define JOURNAL_CLOSED ((struct journal){ .offsets.fd = -1 })

/* Locks it. With `is_fresh`, earlier results are dropped. */
int journal_open(struct journal *journal, const char *path, bool is_fresh, struct error *err);

/* Sets `*record` to the job's result from an earlier run, or to NULL. */
int journal_find(struct journal *journal, const struct key *key, json_t **record,
		 struct error *err);

int journal_add(struct journal *journal, const struct key *key, const json_t *record,
		struct error *err);

void journal_close(struct journal *journal, bool is_finished);
