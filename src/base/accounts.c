#include "base/accounts.h"

#include <stdlib.h>

#include "base/fd.h"
#include "base/nss.h"

#define FIELD_UID 2
#define FIELD_HOME 5

static bool find_in(struct pool *pool, char *rest, uid_t uid, const char **name, const char **home)
{
	for (char *line; (line = strsep(&rest, "\n"));) {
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

bool accounts_find(struct pool *pool, uid_t uid, const char **name, const char **home)
{
	AUTO_TEXT struct text file = { 0 }, answer = { 0 };
	read_trusted("/etc/passwd", ACCOUNTS_BYTES_MAX, &file);
	if (find_in(pool, file.data, uid, name, home))
		return true;
	const char *argv[] = { "/usr/bin/getent", "passwd", pool_printf(pool, "%u", uid), NULL };
	return nss_has_service("passwd") && nss_ask(argv, &answer) &&
	       find_in(pool, answer.data, uid, name, home);
}

void accounts_add(char *theirs, const char *ours, unsigned id, struct text *all)
{
	size_t name_size = strcspn(ours, ":") + 1;
	bool is_placed = false;
	for (char *line; (line = strsep(&theirs, "\n"));) {
		const char *second = strchr(line, ':'),
			   *third = second ? strchr(second + 1, ':') : NULL;
		if (!third || strncmp(line, ours, name_size) == 0)
			continue;
		if (!is_placed && id > 0 && strtoul(third + 1, NULL, 10) == id) {
			text_put(all, ours);
			is_placed = true;
		}
		text_printf(all, "%s\n", line);
	}
	text_put(all, is_placed ? "" : ours);
}
