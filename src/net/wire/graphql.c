#include "net/wire/graphql.h"

#include "base/json.h"

#define NAME_BYTES "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"
#define IGNORED_BYTES " \t\r\n,"

struct scan {
	size_t braces, parentheses;
	bool is_mutation; /* it stays so for the operations that follow */
};

/* Servers differ over where a string with escapes or a block string ends. Returns NULL for those.
 */
static const char *skip_string(const char *at)
{
	const char *end = at + 1 + strcspn(at + 1, "\"\\\r\n");
	return end[0] == '"' && end[1] != '"' ? end + 1 : NULL;
}

static bool is_among_mutations(const struct scan *scan)
{
	return scan->is_mutation && scan->braces == 1 && scan->parentheses == 0;
}

static bool read_mark(struct scan *scan, char mark)
{
	size_t *depth =
		strchr("()", mark) || scan->parentheses > 0 ? &scan->parentheses : &scan->braces;
	if (strchr("({", mark))
		return ++*depth > 0;
	if (strchr(")}", mark))
		return (*depth)-- > 0;

	/* A fragment could bring any mutation. */
	return strchr(IGNORED_BYTES ":", mark) ||
	       (strchr("!$&.=@[]|+-", mark) && !is_among_mutations(scan));
}

static const char *read_name(struct pool *pool, struct scan *scan, const char *at,
			     struct strings *names)
{
	size_t size = strspn(at, NAME_BYTES);
	const char *end = at + size;
	bool is_alias = end[strspn(end, IGNORED_BYTES)] == ':';
	if (is_among_mutations(scan) && !is_alias)
		strings_add(pool, names, pool_copy(pool, at, size));
	scan->is_mutation |= scan->braces == 0 && scan->parentheses == 0 &&
			     memmem(at, size, "mutation", strlen("mutation"));
	return end;
}

static bool read_document(struct pool *pool, const char *at, struct strings *names)
{
	struct scan scan = { 0 };
	while (at && *at) {
		if (*at == '"')
			at = skip_string(at);
		else if (strchr(NAME_BYTES, *at))
			at = read_name(pool, &scan, at, names);
		else
			at = read_mark(&scan, *at) ? at + 1 : NULL;
	}
	return at != NULL;
}

const char *graphql_find_mutations(struct pool *pool, struct cursor body, struct strings *names)
{
	if (body.left > GRAPHQL_BYTES_MAX)
		return "it is larger than 1 MiB";
	json_t *request =
		json_loadb((const char *)body.at, body.left, JSON_REJECT_DUPLICATES, NULL);
	json_t *ignored;
	const char *query, *problem = NULL;
	if (json_unpack(request, "{ss s?o s?o !}", "query", &query, "variables", &ignored,
			"operationName", &ignored) < 0)
		problem = "it is not one JSON object of query, variables and operationName";
	else if (strstr(query, "mutation") && !read_document(pool, query, names))
		problem =
			"it has a comment, an escape, a block string, or a fragment of mutations. "
			"Put text in variables";
	json_decref(request);
	return problem;
}
