#include "base/json_output.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/console.h"
#include "base/fd.h"

int json_write_as(int fd, json_t *document, size_t flags)
{
	char *dumped = json_dumps(document, flags);
	json_decref(document);
	if (!dumped)
		return -ENOMEM;

	size_t size = strlen(dumped);
	dumped[size] = '\n';
	int status = write_all(fd, dumped, size + 1);
	free(dumped);
	return status;
}

int json_write(int fd, json_t *document)
{
	return json_write_as(fd, document, JSON_INDENT(2) | JSON_REAL_PRECISION(6));
}

int json_print(json_t *document, int status)
{
	struct error err;
	int written = json_write(STDOUT_FILENO, document);
	if (written == 0)
		return status;
	fail(&err, written, "write to standard output");
	return console_refuse(&err);
}
