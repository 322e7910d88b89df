/* What the programs print. All text is escaped, so that none can drive the terminal. */
#pragma once

#include "base/error.h"

#define EXIT_HUTCH_FAILED 125

/*
 * Names a descriptor that gets each error as a line of JSON. A variable, unlike a flag, reaches the
 * helper programs that hutch hands a subcommand over to.
 */
#define CONSOLE_ERROR_FD_VARIABLE "HUTCH_ERROR_FD"

/* Prints "hutch: TEXT" on standard error, escaped. */
void console_say(const char *text);

/* Prints a line on standard output, escaped. */
void console_print(const char *format, ...) PRINTF_LIKE(1, 2);

/* Fails if that variable is set, and names no descriptor that is open for writing. */
int console_check_error_fd(struct error *err);

/* Writes an error to that descriptor, if there is one. */
void console_report(enum error_kind kind, const char *text);

/* Says and reports the error, and returns the exit status for a refusal. */
int console_refuse(const struct error *err);

/* Returns `status`, unless standard output could not be written. */
int console_finish_output(int status);
