/* What the parts of `hutch batch` share. */
#pragma once

#include "front/batch/job.h"
#include "front/batch/journal.h"
#include "front/batch/prepared.h"
#include "front/batch/report.h"
#include "front/batch/source.h"

#define BATCH_AT_ONCE_MAX 1024
#define BATCH_OUTPUT_BYTES (64 * KIB)
#define BATCH_OUTPUT_BYTES_MAX (16 * MIB)
#define BATCH_TICK_MS 250

/* A job that is under way. */
struct slot {
	bool is_busy;
	struct job job; /* with the batch's defaults in front of its own settings */
	struct key key;
	hutch_process *process; /* on this machine */
	struct remote_job {
		char id[64]; /* on Nomad */
		unsigned submissions;
		uint64_t since_ms;   /* the last of those */
		uint64_t stalled_ms; /* since when there has been no progress; or 0 */
		char sent_to[40];    /* the allocation that has been sent the job */
	} remote;
};

struct batch;

/* Where jobs run. A function fails only if the whole batch can't go on. */
struct runner {
	const char *name;
	size_t at_once; /* the default; 0 for the number of cores */
	int (*open)(struct batch *batch, struct error *err);
	int (*start)(struct batch *batch, struct slot *slot, struct error *err);

	/* Waits for BATCH_TICK_MS at most, and calls batch_finish() for each job that ends. */
	int (*wait)(struct batch *batch, struct error *err);

	/* Ends the jobs that are still under way. */
	void (*close)(struct batch *batch, bool has_failed);
};

extern const struct runner LOCAL_RUNNER, NOMAD_RUNNER;

struct batch {
	struct pool pool;

	/* From the command line. */
	const char *file;
	const struct runner *runner;
	uint64_t at_once, output_bytes;
	bool is_fresh, wants_help;
	struct setting_list defaults;

	enum tier tier;     /* of a job that names none */
	const char *folder; /* for journals and scratch files */
	struct source source;
	struct strings own_files; /* of the jobs and of the results, which no job may change */
	struct journal journal;
	struct report report;
	struct table id_lines;
	int signal_fd;
	struct slot *slots;
	size_t busy_count;
	struct prepared_set prepared;
	struct nomad *nomad;
};

/* arguments.c */
int arguments_parse(struct batch *batch, const char *const *words, struct error *err);

/* batch.c. Returns the exit status. */
int batch_run(struct batch *batch);

bool batch_is_interrupted(const struct batch *batch);

/* Saves and prints the result, which it takes over, and frees the slot. */
int batch_finish(struct batch *batch, struct slot *slot, json_t *record, struct error *err);

/* The same for a job that can't run. `err` says why. */
int batch_refuse(struct batch *batch, struct slot *slot, struct error *err);

/* local.c. The policy that `hutch run` would have with these, after reading hutch.yaml. */
int local_resolve(const struct setting_list *settings, struct policy *policy, struct error *err);

/* Adds what keeps a sandbox from reading hutch.yaml or a profile. */
void local_skip_definitions(struct pool *pool, struct setting_list *settings);

/* Starts a command in a sandbox. */
int local_spawn(const struct setting_list *settings, const char *const *command,
		hutch_process **process, struct error *err);

/* The same for a job, with its input and a cap on its output. `set` may be NULL. */
int local_start(struct prepared_set *set, const struct job *job, size_t output_bytes,
		hutch_process **process, struct error *err);
