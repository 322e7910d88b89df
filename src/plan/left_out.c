#include "plan/left_out.h"

#define NAMED_MAX 40

void left_out_keys(struct plan *plan, const char *where, const struct strings *keys)
{
	if (keys->count == 0)
		return;
	AUTO_TEXT struct text line = { 0 };
	text_printf(&line, "left out of %s, in whole or in part: ", where);
	for (size_t i = 0; i < keys->count && i < NAMED_MAX; i++)
		text_printf(&line, "%s%s", i > 0 ? ", " : "", keys->items[i]);
	text_put(&line, keys->count > NAMED_MAX ? " and more" : "");
	strings_add_new(&plan->pool, &plan->draft->left_out, pool_text(&plan->pool, &line));
}

void left_out_lines(struct plan *plan, const char *path, const char *whole, const char *shown)
{
	struct strings lines = { 0 };
	const char *end = shown + strlen(shown);
	whole = after_prefix(whole, "\xef\xbb\xbf") ?: whole;
	for (size_t number = 1; *whole && lines.count <= NAMED_MAX; number++) {
		whole += strspn(whole, " \t");
		size_t size = strchr("#;", *whole) ? 0 : strcspn(whole, "\r\n");
		const char *found = memmem(shown, (size_t)(end - shown), whole, size);
		if (found)
			shown = found + size;
		else
			strings_add(&plan->pool, &lines,
				    pool_printf(&plan->pool, "line %zu", number));
		whole = strchrnul(whole, '\n');
		whole += *whole != '\0';
	}
	left_out_keys(plan, path, &lines);
}
