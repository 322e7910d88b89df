#include "base/accounts.h"

#include <stdlib.h>

#include "base/fd.h"

#define FIELD_UID 2
#define FIELD_HOME 5

bool accounts_find(struct pool *pool, uid_t uid, const char **name, const char **home)
{
	AUTO_TEXT struct text text = { 0 };
	read_trusted("/etc/passwd", ACCOUNTS_BYTES_MAX, &text);
	for (char *rest = text.data, *line; (line = strsep(&rest, "\n"));) {
		char *fields[FIELD_HOME + 1], *end;
		for (size_t i = 0; i < COUNT_OF(fields); i++)
			fields[i] = strsep(&line, ":");
		if (!fields[FIELD_HOME] || strtoul(fields[FIELD_UID], &end, 10) != uid ||
		    end == fields[FIELD_UID])
			continue;
		*name = pool_string(pool, fields[0]);
		*home = pool_string(pool, fields[FIELD_HOME]);
		return true;
	}
	return false;
}
