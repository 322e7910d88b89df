/*
 * Errors as values: a negative errno travels by return, and its sentence in a `struct error`.
 * Nothing here takes the heap or a lock, so it is safe between clone and exec.
 */
#pragma once

#include <errno.h>

#include "base/util.h"

#define ERROR_TEXT_MAX 1024

/*
 * What a program that drives hutch can do about an error, which an errno doesn't say: a missing
 * sandbox and a missing /proc are both -ENOENT. The names are public, in docs/reference/errors.md.
 */
enum error_kind {
	ERROR_FAILED,
	ERROR_USAGE,
	ERROR_NOT_FOUND,
	ERROR_NAME_TAKEN,
	ERROR_BUSY,
	ERROR_STOPPED,
	ERROR_CONFLICT,
	ERROR_UNTRUSTED,
	ERROR_UNSUPPORTED,
	ERROR_NO_NAMESPACES,
	ERROR_CANNOT_RUN,
};

struct error {
	int code;
	enum error_kind kind;
	bool has_advice;
	char text[ERROR_TEXT_MAX];
};

/* Records "cannot ACTION: REASON" for the negative errno `code`, and returns `code`. */
int fail(struct error *err, int code, const char *action, ...) PRINTF_LIKE(3, 4);

/* The same for making or entering a namespace, which a host may forbid or ration. */
int fail_namespace(struct error *err, int code, const char *action);

/* Records a whole sentence for something that hutch declines to do, and returns -EINVAL. */
int refuse(struct error *err, const char *format, ...) PRINTF_LIKE(2, 3);

/* The same, of a kind other than ERROR_FAILED. */
int refuse_as(struct error *err, enum error_kind kind, const char *format, ...) PRINTF_LIKE(3, 4);

/* As refuse(), with another errno, for a caller that tells failures apart. */
int fail_saying(struct error *err, int code, const char *format, ...) PRINTF_LIKE(3, 4);

/* Gives what is recorded a kind, unless it has one, and returns its code. */
int error_classify(struct error *err, enum error_kind kind);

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

/* A kind may come from another process, so any unknown number or name is that of ERROR_FAILED. */
const char *error_kind_name(enum error_kind kind);
enum error_kind error_kind_parse(const char *name);
