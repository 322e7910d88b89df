/* The file tools. Each is a command in the sandbox, so it can reach just what any command can. */
#include <limits.h>
#include <stdio.h>

#include "front/lib/output.h"
#include "front/mcp/mcp.h"

#define TIMEOUT_S 60
#define EDIT_BYTES_MAX (4 * MIB)

/* Gives the path as $path, in a form that can't pass for an option. */
#define SCRIPT(text)                                                                               \
	"case $1 in /*) path=$1;; '~'|'~/'*) path=$HOME${1#?};; *) path=./$1;; esac; " text

/* A pipe or a device would hold up all the tools that are queued behind it. */
#define FILE_SCRIPT(text)                                                                          \
	SCRIPT("if [ -e \"$path\" ] && [ ! -f \"$path\" ]; then "                                  \
	       "printf '%s is not a regular file\\n' \"$1\" >&2; exit 1; fi; " text)

/*
 * The old content stays until all $2 bytes of the new lie beside it. A rename then puts them in its
 * place, unless that would cut a link, change the owner, or meet a mount.
 */
static const char WRITE_SCRIPT[] =
	FILE_SCRIPT("folder=${path%/*}/; new=$folder.hutch-$$; mkdir -p \"$folder\" || exit\n"
		    "[ -w \"$path\" ] && [ -w \"$folder\" ] || exec cat >\"$path\"\n"
		    "trap 'rm -f \"$new\"' EXIT; umask 077; renames=false\n"
		    "[ ! -L \"$path\" ] && [ -O \"$path\" ] &&\n"
		    "	ls -ld \"$path\" | { read -r _ links _; [ \"$links\" = 1 ]; } &&\n"
		    "	cp -p \"$path\" \"$new\" 2>/dev/null && renames=true\n"
		    "cat >\"$new\" && [ $(wc -c <\"$new\") = \"$2\" ] || exit\n"
		    "$renames && mv -f \"$new\" \"$path\" 2>/dev/null || cat \"$new\" >\"$path\"");

static int start(struct call *call, const char *script, const char *extra, struct error *err)
{
	const char *path = call_string(call, "path") ?: ".";
	if (!path[0] || strlen(path) >= PATH_MAX)
		return refuse_as(err, ERROR_USAGE, "a path must have 1 to %d bytes", PATH_MAX - 1);
	return call_exec(call, (const char *[]){ "sh", "-c", script, "sh", path, extra, NULL },
			 TIMEOUT_S, err);
}

static int start_writing(struct call *call, const char *bytes, size_t size, struct error *err)
{
	char digits[32];
	snprintf(digits, sizeof(digits), "%zu", size);
	if (start(call, WRITE_SCRIPT, digits, err) < 0)
		return err->code;
	int status = hutch_feed(call->process, bytes, size);
	return status < 0 ? fail(err, status, "pass the content on") : CALL_GOES_ON;
}

/* The reason is the answer then. */
static bool has_failed(struct call *call, const struct hutch_result *last)
{
	if (last->exit_code == 0)
		return false;
	call->error_kind = error_kind_parse(last->error_code);
	output_put(&call->text, &last->err);
	text_put(&call->text,
		 "What this sandbox may read and write is listed in /run/hutch/README.");
	return call->has_failed = true;
}

static int show(struct call *call, const struct hutch_result *last, const char *if_empty)
{
	if (!has_failed(call, last))
		output_put(&call->text, &last->out);
	text_put(&call->text, call->text.size > 0 ? "" : if_empty);
	return CALL_DONE;
}

int tool_read(struct call *call, const struct hutch_result *last, struct error *err)
{
	if (last && memchr(last->out.bytes, '\0', last->out.size))
		return refuse_as(err, ERROR_USAGE,
				 "that is not a text file. Look at it with run, and od or file");
	if (last)
		return show(
			call, last,
			"[nothing: the file is empty, shorter than that, or hidden by the user]");
	char program[64];
	double first = call_number(call, "first_line", 1),
	       end = first + call_number(call, "lines", RPC_NUMBER_MAX) - 1;
	snprintf(program, sizeof(program), "%.0f,%.0fp;%.0fq", first, end, end);
	return start(call, FILE_SCRIPT("exec sed -n \"$2\" \"$path\""), program, err);
}

int tool_list(struct call *call, const struct hutch_result *last, struct error *err)
{
	return last ? show(call, last, "")
		    : start(call, SCRIPT("exec ls -lAHp \"$path\""), NULL, err);
}

int tool_write(struct call *call, const struct hutch_result *last, struct error *err)
{
	const json_t *content = json_object_get(call->arguments, "content");
	if (!last)
		return start_writing(call, json_string_value(content), json_string_length(content),
				     err);
	if (!has_failed(call, last))
		text_printf(&call->text, "Wrote %zu bytes.\n", json_string_length(content));
	if (!call->has_failed)
		output_put(&call->text, &last->err);
	return CALL_DONE;
}

static int replace(struct call *call, const struct hutch_output *file, struct error *err)
{
	const char *old = call_string(call, "old_text"), *new = call_string(call, "new_text");
	if (file->size > EDIT_BYTES_MAX || strlen(file->bytes) < file->size)
		return refuse_as(err, ERROR_USAGE,
				 "only a text file of at most 4 MiB can be edited. Use run");
	size_t count = 0;
	for (const char *at = file->bytes; (at = strstr(at, old)); at += strlen(old))
		count++;
	if (count == 0)
		return refuse_as(err, ERROR_CONFLICT,
				 "old_text is not in the file. It must match exactly, %s",
				 strchr(file->bytes, '\r') ? "and this file's lines end with \\r\\n"
							   : "spaces too");
	if (count > 1 && !call_is_set(call, "replace_all"))
		return refuse_as(err, ERROR_CONFLICT,
				 "old_text occurs %zu times. Give more of it, or set replace_all",
				 count);
	if (count * strlen(new) > RPC_LINE_BYTES_MAX)
		return refuse_as(err, ERROR_USAGE, "that would add more than 8 MiB to the file");
	AUTO_TEXT struct text changed = { 0 };
	call->step = (int)text_put_replacing(&changed, file->bytes, old, new, count);
	return changed.failed ? fail(err, -ENOMEM, "edit the file")
			      : start_writing(call, changed.data, changed.size, err);
}

/* Its step is the number of replacements, once it writes. */
int tool_edit(struct call *call, const struct hutch_result *last, struct error *err)
{
	if (last && has_failed(call, last))
		return CALL_DONE;
	if (last && call->step == 0)
		return replace(call, &last->out, err);
	if (last) {
		text_printf(&call->text, "Replaced it in %d place%s.\n", call->step,
			    call->step > 1 ? "s" : "");
		output_put(&call->text, &last->err);
		return CALL_DONE;
	}
	char bytes[32];
	snprintf(bytes, sizeof(bytes), "%zu", (size_t)EDIT_BYTES_MAX + 1);
	if (!call_string(call, "old_text")[0])
		return refuse_as(err, ERROR_USAGE,
				 "old_text is empty. For a new file, use write_file");
	if (start(call, FILE_SCRIPT("exec head -c \"$2\" \"$path\""), bytes, err) < 0)
		return err->code;
	hutch_limit_output(call->process, EDIT_BYTES_MAX + 1);
	return CALL_GOES_ON;
}
