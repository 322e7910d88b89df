/* One line of a jobs file. No I/O. */
#pragma once

#include "base/json.h"
#include "policy/definition/setting.h"

#define JOB_LINE_BYTES_MAX (4 * MIB)
#define JOB_ID_BYTES_MAX 1024
#define JOB_WORDS_MAX 4096 /* of the command, and of option values */

struct job {
	struct pool pool;
	uint64_t line;
	json_t *id; /* NULL if the line is too bad to have one */
	struct strings command;
	struct setting_list settings;
	struct text input;
};

/* `job` has its `line`. Even after a failure it may have an id, and must be freed. */
int job_parse(struct job *job, const char *bytes, size_t size, struct error *err);

void job_free(struct job *job);

/* Refuses a value that is wrong whatever the host, and an option that no job can have. */
int job_check_setting(const struct setting *setting, struct error *err);

/* As "--name=value". */
const char *job_word(struct pool *pool, const struct setting *setting);
