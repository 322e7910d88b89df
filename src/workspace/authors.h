/*
 * Guesses who has written a file. The kernel tells an ordinary user nothing of that, but it counts
 * what each process writes: a file that changed while the sandbox wrote nothing is the user's. A
 * command can make its own file seem the user's, so nothing is ever trusted for being so.
 */
#pragma once

#include "workspace/workspace.h"

#define AUTHORS_SPANS 256

/* Sums over the sandbox's processes. Each differs once one of them has written. */
struct write_counts {
	uint64_t calls; /* to anything, a pipe too */
	uint64_t disk;
};

struct authors {
	const struct run *run;
	struct write_counts counts;
	int64_t counted_ns;
	struct span {
		int64_t from_ns, to_ns;
		bool reached_disk;
	} spans[AUTHORS_SPANS]; /* in which the sandbox wrote; a ring */
	size_t span_count;
};

/* To be called before the counts are taken, and after the survey. */
void authors_flush(const struct survey *survey);

/* `before_ns` is the coarse time from just before the counts were taken. */
void authors_count(struct authors *authors, struct write_counts counts, int64_t before_ns);

/* ENTRY_USERS or ENTRY_OWN; and ENTRY_DOUBTFUL for a secret from the midst of other writing. */
survey_author_fn authors_find;

/* Tells of the doubtful secrets, which are the user's from now on. */
void authors_report(struct workspace *workspace);
