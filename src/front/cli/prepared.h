/* The processes behind libhutch's prepared sandboxes. No user starts these. */
#pragma once

#include "supervisor/spare.h"

/* hutch PREPARED_AGAIN_FLAG FD: a job whose spare did not fit starts over. */
#define PREPARED_AGAIN_FLAG "--run-again"

/* What a job's supervisor tells the server, on a pipe. */
struct prepared_note {
	enum {
		NOTE_TAKEN,  /* it has a job, and waits no more */
		NOTE_MISSED, /* its spare could not be built, or was of no use */
	} kind;
	pid_t pid;
	unsigned generation; /* of the sketch */
};

/* What such a supervisor starts with. */
struct prepared_order {
	const char *const *words;        /* the options that jobs are expected to have */
	const struct shared *sketch;     /* or NULL, to build nothing ahead */
	struct spare_template *template; /* of that sketch; or NULL */
	unsigned generation;
	int notes_fd;
	bool is_cancelled; /* the server is ending */
};

/* prepared.c. Takes the words after QUEUE_FLAG. */
int prepared_serve(const char *const *words);

/* prepared_job.c. Builds a spare, waits for one job, and runs it. */
_Noreturn void prepared_job_serve(const struct prepared_order *order);

/* Takes the words after PREPARED_AGAIN_FLAG. */
int prepared_job_again(const char *const *words);
