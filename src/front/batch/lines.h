/* Reads lines of any length in bounded memory. */
#pragma once

#include <stdio.h>

#include "base/text.h"

struct lines {
	FILE *file;
	size_t bytes_max; /* of a longer line, one byte more than this is kept */
	struct text text; /* the last one read, without its newline */
	bool is_whole;    /* it had a newline */
	uint64_t start, end;
};

/* Returns 1, or 0 at the end, or a negative errno. */
int lines_next(struct lines *lines);

int lines_seek(struct lines *lines, uint64_t offset);
void lines_close(struct lines *lines);
