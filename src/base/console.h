/* What the programs print. All text is escaped, so that none can drive the terminal. */
#pragma once

#include "base/error.h"

#define EXIT_HUTCH_FAILED 125

/* Prints "hutch: TEXT" on standard error, escaped. */
void console_say(const char *text);

/* Prints a line on standard output, escaped. */
void console_print(const char *format, ...) PRINTF_LIKE(1, 2);

/* Says the error, and returns the exit status for a refusal. */
int console_refuse(const struct error *err);

/* Returns `status`, unless standard output could not be written. */
int console_finish_output(int status);
