#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>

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

int refuse(struct error *err, const char *format, ...)
{
	*err = (struct error){ .code = -EINVAL };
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
