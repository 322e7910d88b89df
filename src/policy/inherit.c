#include "policy/inherit.h"

#include <stdlib.h>

static const struct {
	const char *usual, *variable, *beneath;
} MOVES[] = {
	{ "~/.claude", "CLAUDE_CONFIG_DIR", "" },
	{ "~/.claude.json", "CLAUDE_CONFIG_DIR", "/.claude.json" },
	{ "~/.codex", "CODEX_HOME", "" },
	{ "~/.gemini", "GEMINI_CLI_HOME", "/.gemini" },
	{ "~/.config", "XDG_CONFIG_HOME", "" },
};

const char *inherit_moved_path(struct pool *pool, const char *typed)
{
	for (size_t i = 0; i < COUNT_OF(MOVES); i++) {
		const char *rest = after_prefix(typed, MOVES[i].usual);
		const char *folder =
			rest && strchr("/", rest[0]) ? getenv(MOVES[i].variable) : NULL;
		if (folder && inherit_is_anchored(folder))
			return pool_printf(pool, "%s%s%s", folder, MOVES[i].beneath, rest);
	}
	return NULL;
}

int inherit_parse(struct pool *pool, const char *value, struct inherit *out, struct error *err)
{
	char *keys = (char *)pool_string(pool, value);
	if (pool_check(pool, err) < 0)
		return err->code;
	char *dest = strsep(&keys, "#");
	const char *source = strsep(&dest, ":");
	*out = (struct inherit){ source, dest ?: source, .is_pattern = strchr(source, '*') };
	for (const char *key; (key = strsep(&keys, ", "));)
		if (key[0])
			strings_add(pool, &out->keys, key);

	if (!inherit_is_anchored(source) || !inherit_is_anchored(out->dest))
		return refuse(err,
			      "write PATH[:DEST][#KEY,...], where each path begins with / or ~/");
	if ((dest && strchr(dest, '*')) || strchr(strchrnul(source, '*'), '/'))
		return refuse(err, "only the last part of PATH may have a *");
	return pool_check(pool, err);
}
