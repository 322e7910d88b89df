/* The jobs file. It is copied first, so that no job can write the options of the next. */
#pragma once

#include "front/batch/lines.h"
#include "front/batch/table.h"

#define SOURCE_BYTES_MAX (4096 * MIB)

struct source {
	const char *path;  /* resolved; NULL if it is no plain file */
	struct key name;   /* of the path, or else of the content */
	uint64_t count;    /* of lines that are not blank */
	uint64_t number;   /* of the line last read */
	const char *bytes; /* that line, with no BOM and no white space around it */
	size_t size;
	struct lines lines;
};

/* "-" is standard input. The copy is made in `folder`. */
int source_open(struct source *source, struct pool *pool, const char *typed, const char *folder,
		struct error *err);

/* Passes over blank lines. Returns 1, or 0 at the end, or a negative errno. */
int source_next(struct source *source);

/* The path of the plain file that `fd` is open on, or NULL. */
const char *source_file_path(struct pool *pool, int fd);
