#include "workspace/findings.h"

/* More than a result holds, so that it says that there are more. */
#define FINDINGS_MAX 256

void findings_add(struct findings *findings, enum action action, const char *path,
		  const char *format, ...)
{
	struct pool *pool = &findings->pool;
	if (findings->parts.count >= (size_t)FINDINGS_MAX * FINDING_PARTS)
		return;
	va_list args;
	va_start(args, format);
	strings_add(pool, &findings->parts, action_name(action));
	strings_add(pool, &findings->parts, pool_string(pool, path));
	strings_add(pool, &findings->parts, pool_vprintf(pool, format, args));
	va_end(args);
}

void findings_free(struct findings *findings)
{
	pool_free(&findings->pool);
	*findings = (struct findings){ 0 };
}
