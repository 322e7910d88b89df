/* `hutch init` */
#include <stdio.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/json_output.h"
#include "front/cli/cli.h"
#include "policy/definition/schema.h"
#include "policy/definition/source.h"
#include "policy/definition/template.h"

static int write_new(const struct text *text, struct error *err)
{
	AUTO_CLOSE int fd = create_exact(AT_FDCWD, DEFINITION_FILE_NAME, O_WRONLY | O_EXCL, 0666);
	if (fd == -EEXIST || fd == -ELOOP)
		return refuse_as(err, ERROR_NAME_TAKEN,
				 "there is a " DEFINITION_FILE_NAME " here already. To see what "
				 "a new one would say: hutch init --print");
	if (fd < 0)
		return fail(err, fd, "create " DEFINITION_FILE_NAME);
	int status = text->failed ? -ENOMEM : write_all(fd, text->data, text->size);
	if (status == 0)
		return 0;
	unlink(DEFINITION_FILE_NAME);
	return fail(err, status, "write " DEFINITION_FILE_NAME);
}

static void report(const struct strings *kinds)
{
	AUTO_TEXT struct text list = { 0 };
	for (size_t i = 0; i < kinds->count; i++)
		text_printf(&list, "%s%s", i == 0 ? "" : " and ", kinds->items[i]);
	if (kinds->count == 0)
		console_print("Wrote " DEFINITION_FILE_NAME
			      ". It changes nothing until you edit it.");
	else
		console_print("Wrote " DEFINITION_FILE_NAME
			      " for a %s project. It opens the network "
			      "for packages, so read it and run: hutch trust",
			      text_string(&list));
}

int cli_init(const char *const *words)
{
	struct error err;
	const char *flag = words[0] ?: "";
	if (words[0] && (words[1] || !(same(flag, "--print") || same(flag, "--schema")))) {
		refuse_as(&err, ERROR_USAGE, "usage: hutch init [--print | --schema]");
		return console_refuse(&err);
	}
	if (same(flag, "--schema"))
		return json_print(definition_schema(), 0);

	AUTO_POOL struct pool pool = { 0 };
	AUTO_TEXT struct text text = { 0 };
	struct strings kinds = { 0 };
	definition_template(&pool, ".", &text, &kinds);
	if (same(flag, "--print"))
		fputs(text_string(&text), stdout);
	else if (write_new(&text, &err) < 0)
		return console_refuse(&err);
	else
		report(&kinds);
	return console_finish_output(0);
}
