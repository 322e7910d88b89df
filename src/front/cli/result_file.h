/* The file that --result names. It is opened before the run, so the command can't redirect it. */
#pragma once

#include "result/result.h"

struct result_file {
	int fd;           /* -1 if there is none */
	const char *path; /* resolved; NULL for a stream */
};

int result_file_open(struct result_file *file, struct policy *policy, struct error *err);

/* Writes and closes it. */
int result_file_write(struct result_file *file, const struct result *result, struct error *err);
