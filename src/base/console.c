#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/console.h"
#include "base/fd.h"

void console_say(const char *text)
{
	AUTO_TEXT struct text line = { 0 };
	text_put(&line, "hutch: ");
	text_put_printable(&line, text);
	text_put(&line, "\n");
	write_all(STDERR_FILENO, text_string(&line), line.size);
}

void console_print(const char *format, ...)
{
	AUTO_TEXT struct text raw = { 0 }, line = { 0 };
	va_list args;
	va_start(args, format);
	text_vprintf(&raw, format, args);
	va_end(args);
	text_put_printable(&line, text_string(&raw));
	puts(text_string(&line));
}

/* Returns -1 unless the variable holds a descriptor's number. */
static int error_fd(void)
{
	const char *digits = getenv(CONSOLE_ERROR_FD_VARIABLE);
	if (!digits || !digits[0] || digits[strspn(digits, "0123456789")])
		return -1;
	unsigned long number = strtoul(digits, NULL, 10);
	return number <= INT_MAX ? (int)number : -1;
}

int console_check_error_fd(struct error *err)
{
	if (!getenv(CONSOLE_ERROR_FD_VARIABLE))
		return 0;
	int flags = fcntl(error_fd(), F_GETFL);
	if (flags >= 0 && (flags & O_ACCMODE) != O_RDONLY)
		return 0;
	return refuse_as(err, ERROR_USAGE,
			 CONSOLE_ERROR_FD_VARIABLE
			 " must be the number of a descriptor that is open for writing");
}

/* By hand, since the program that writes the manual uses this file, and is built without jansson.
 */
static void put_json_string(struct text *json, const char *string)
{
	AUTO_TEXT struct text printable = { 0 };
	text_put_printable(&printable, string);
	text_put(json, "\"");
	for (const char *at = text_string(&printable); *at; at++) {
		if (*at == '"' || *at == '\\')
			text_printf(json, "\\%c", *at);
		else if ((unsigned char)*at < ' ')
			text_printf(json, "\\u%04x", (unsigned char)*at);
		else
			text_add(json, at, 1);
	}
	text_put(json, "\"");
}

void console_report(enum error_kind kind, const char *text)
{
	int fd = error_fd();
	if (fd < 0)
		return;
	AUTO_TEXT struct text line = { 0 };
	text_printf(&line,
		    "{\"version\":1,\"error_code\":\"%s\",\"message\":", error_kind_name(kind));
	put_json_string(&line, text ?: "");
	text_put(&line, "}\n");
	if (!line.failed)
		write_all(fd, line.data, line.size);
}

int console_refuse(const struct error *err)
{
	console_say(err->text);
	console_report(err->kind, err->text);
	return EXIT_HUTCH_FAILED;
}

int console_finish_output(int status)
{
	struct error err;
	if (fflush(stdout) == 0 && !ferror(stdout))
		return status;
	fail(&err, -errno, "write to standard output");
	return console_refuse(&err);
}
