/* Whole bodies in HTTP's gzip coding. Running out of memory shows in `out`. */
#pragma once

#include "base/cursor.h"
#include "base/text.h"

/* Returns -EFBIG if there is more than `most` in it, and -EBADMSG unless it is one whole stream. */
int gzip_decode(struct cursor in, size_t most, struct text *out);

/* Quickly rather than tightly. */
void gzip_encode(struct cursor in, struct text *out);
