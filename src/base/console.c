#include <stdio.h>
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

int console_refuse(const struct error *err)
{
	console_say(err->text);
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
