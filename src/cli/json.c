#include "cli/json.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/fd.h"
#include "cli/cli.h"

json_t *json_printable(const char *string)
{
	if (!string)
		return json_null();
	AUTO_TEXT struct text text = { 0 };
	text_put_printable(&text, string);
	return text.failed ? NULL : json_string(text_string(&text));
}

json_t *json_printable_list(const struct strings *list)
{
	json_t *array = json_array();
	for (size_t i = 0; i < list->count; i++)
		json_array_append_new(array, json_printable(list->items[i]));
	return array;
}

int json_write(int fd, json_t *document)
{
	char *dumped = json_dumps(document, JSON_INDENT(2) | JSON_REAL_PRECISION(6));
	json_decref(document);
	if (!dumped)
		return -ENOMEM;

	size_t size = strlen(dumped);
	dumped[size] = '\n';
	int status = write_all(fd, dumped, size + 1);
	free(dumped);
	return status;
}

int json_print(json_t *document, int status)
{
	struct error err;
	int written = json_write(STDOUT_FILENO, document);
	if (written == 0)
		return status;
	fail(&err, written, "write to standard output");
	return cli_refuse(&err);
}
