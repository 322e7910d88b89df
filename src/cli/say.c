#include <stdio.h>
#include <unistd.h>

#include "base/fd.h"
#include "cli/cli.h"
#include "sandbox/result.h"

void cli_say(const char *text)
{
	AUTO_TEXT struct text line = { 0 };
	text_put(&line, "hutch: ");
	text_put_printable(&line, text);
	text_put(&line, "\n");
	write_all(STDERR_FILENO, text_string(&line), line.size);
}

void cli_print(const char *format, ...)
{
	AUTO_TEXT struct text raw = { 0 }, line = { 0 };
	va_list args;
	va_start(args, format);
	text_vprintf(&raw, format, args);
	va_end(args);
	text_put_printable(&line, text_string(&raw));
	puts(text_string(&line));
}

int cli_refuse(const struct error *err)
{
	cli_say(err->text);
	return EXIT_HUTCH_FAILED;
}

int cli_finish_output(int status)
{
	struct error err;
	if (fflush(stdout) == 0 && !ferror(stdout))
		return status;
	fail(&err, -errno, "write to standard output");
	return cli_refuse(&err);
}

void cli_tell(const struct result *result)
{
	for (size_t i = 0; i < result->notes.count; i++)
		cli_say(result->notes.items[i]);
	for (size_t i = 0; i < result->denial_count; i++)
		cli_say(result->denials[i].message);
	if (result->message)
		cli_say(result->message);
}
