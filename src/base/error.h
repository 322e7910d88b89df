/*
 * Errors as values: a negative errno travels by return, and its sentence in a `struct error`.
 * Nothing here takes the heap or a lock, so it is safe between clone and exec.
 */
#pragma once

#include <errno.h>

#include "base/util.h"

#define ERROR_TEXT_MAX 1024

struct error {
	int code;
	bool has_advice;
	char text[ERROR_TEXT_MAX];
};

/* Records "cannot ACTION: REASON" for the negative errno `code`, and returns `code`. */
int fail(struct error *err, int code, const char *action, ...) PRINTF_LIKE(3, 4);

/* Records a whole sentence for something that hutch declines to do, and returns -EINVAL. */
int refuse(struct error *err, const char *format, ...) PRINTF_LIKE(2, 3);

/* The same with another code, for a caller that tells failures apart. */
int fail_saying(struct error *err, int code, const char *format, ...) PRINTF_LIKE(3, 4);

/* Puts "CONTEXT: " before what is recorded, and returns its code. */
int error_prefix(struct error *err, const char *context, ...) PRINTF_LIKE(2, 3);

/* Adds ". ADVICE" after what is recorded, and returns its code. */
int error_advise(struct error *err, const char *advice, ...) PRINTF_LIKE(2, 3);

/* Whether a negative errno tells of trouble in the machine, and so nothing of the file at hand. */
static inline bool error_is_transient(int code)
{
	return code == -ENOMEM || code == -EMFILE || code == -ENFILE || code == -EIO;
}

/* The description of a negative errno. */
const char *error_reason(int code);
