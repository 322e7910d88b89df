#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>

static const char *const KIND_NAMES[] = {
	[ERROR_FAILED] = "failed",
	[ERROR_USAGE] = "usage",
	[ERROR_NOT_FOUND] = "not-found",
	[ERROR_NAME_TAKEN] = "name-taken",
	[ERROR_BUSY] = "busy",
	[ERROR_STOPPED] = "stopped",
	[ERROR_CONFLICT] = "conflict",
	[ERROR_UNTRUSTED] = "untrusted",
	[ERROR_UNSUPPORTED] = "unsupported",
	[ERROR_NO_NAMESPACES] = "no-namespaces",
	[ERROR_CANNOT_RUN] = "cannot-run",
};

const char *error_kind_name(enum error_kind kind)
{
	return KIND_NAMES[kind < COUNT_OF(KIND_NAMES) ? kind : ERROR_FAILED];
}

enum error_kind error_kind_parse(const char *name)
{
	for (enum error_kind kind = 0; name && kind < COUNT_OF(KIND_NAMES); kind++)
		if (same(KIND_NAMES[kind], name))
			return kind;
	return ERROR_FAILED;
}

PRINTF_LIKE(2, 0) static void append_list(struct error *err, const char *format, va_list args)
{
	size_t used = strlen(err->text);
	vsnprintf(err->text + used, sizeof(err->text) - used, format, args);
}

PRINTF_LIKE(2, 3) static void append(struct error *err, const char *format, ...)
{
	va_list args;
	va_start(args, format);
	append_list(err, format, args);
	va_end(args);
}

const char *error_reason(int code)
{
	const char *reason = strerrordesc_np(-code);
	return reason ? reason : "Unknown error";
}

int fail(struct error *err, int code, const char *action, ...)
{
	*err = (struct error){ .code = code, .text = "cannot " };
	va_list args;
	va_start(args, action);
	append_list(err, action, args);
	va_end(args);
	append(err, ": %s", error_reason(code));
	return code;
}

int fail_namespace(struct error *err, int code, const char *action)
{
	fail(err, code, "%s", action);
	if (code == -EPERM || code == -EACCES || code == -ENOSPC || code == -ENOSYS)
		err->kind = ERROR_NO_NAMESPACES;
	return code;
}

int refuse(struct error *err, const char *format, ...)
{
	*err = (struct error){ .code = -EINVAL };
	va_list args;
	va_start(args, format);
	append_list(err, format, args);
	va_end(args);
	return err->code;
}

int refuse_as(struct error *err, enum error_kind kind, const char *format, ...)
{
	*err = (struct error){ .code = -EINVAL, .kind = kind };
	va_list args;
	va_start(args, format);
	append_list(err, format, args);
	va_end(args);
	return err->code;
}

int fail_saying(struct error *err, int code, const char *format, ...)
{
	*err = (struct error){ .code = code };
	va_list args;
	va_start(args, format);
	append_list(err, format, args);
	va_end(args);
	return code;
}

int error_classify(struct error *err, enum error_kind kind)
{
	if (err->kind == ERROR_FAILED)
		err->kind = kind;
	return err->code;
}

int error_prefix(struct error *err, const char *context, ...)
{
	struct error inner = *err;
	err->text[0] = '\0';
	va_list args;
	va_start(args, context);
	append_list(err, context, args);
	va_end(args);
	append(err, ": %s", inner.text);
	return err->code;
}

int error_advise(struct error *err, const char *advice, ...)
{
	err->has_advice = true;
	append(err, ". ");
	va_list args;
	va_start(args, advice);
	append_list(err, advice, args);
	va_end(args);
	return err->code;
}
