#include "policy/definition/srt/glob.h"

#include "base/expand.h"
#include "base/path.h"
#include "policy/definition/source.h"
#include "policy/definition/srt/search.h"
#include "policy/paths.h"

/* srt's globs become regular expressions, which read these differently. */
static bool is_plain_glob(const char *glob)
{
	for (const char *at = glob; (at = strstr(at, "**")); at += 2)
		if ((at > glob && at[-1] != '/') || (at[2] && at[2] != '/'))
			return false;
	for (const char *at = glob; (at = strchr(at, '[')); at++)
		for (const char *inner = at + 1; *inner && *inner != ']'; inner++)
			if (strchr("!^:/*?", *inner) || (unsigned char)*inner > 0x7f)
				return false;
	return !strchr(glob, '\\');
}

static const char *anchor(struct pool *pool, const char *glob, const char *folder)
{
	struct setting pattern = { option_find("hide"), glob };
	source_anchor(pool, &pattern, folder);
	return path_clean(pool, pattern.value);
}

static void add_root(struct pool *pool, struct strings *roots, const char *path)
{
	struct resolved folder;
	if (resolve_path(pool, path, &folder) == 0 && S_ISDIR(folder.st.st_mode) &&
	    !path_holder(folder.path, roots))
		strings_add(pool, roots, folder.path);
}

/* srt's ** goes through links to folders, and ours doesn't. So it starts anew where they lead. */
static int follow_links(struct pool *pool, const char *pattern, const struct strings *shown,
			struct strings *patterns, struct error *err)
{
	const char *rest = strstr(pattern, "/**");
	struct strings starts = { 0 }, roots = { 0 };
	if (!rest)
		return 0;
	if (expand_pattern(pool, "/", pool_copy(pool, pattern, (size_t)(rest - pattern)), &starts,
			   err) < 0)
		return err->code;
	for (size_t i = 0; i < starts.count; i++)
		add_root(pool, &roots, starts.items[i]);

	for (size_t i = 0, own_count = roots.count; i < roots.count; i++) {
		struct strings targets = { 0 };
		if (roots.count > EXPAND_MATCHES_MAX)
			return refuse(err, "it leads to more than %d folders", EXPAND_MATCHES_MAX);
		if (srt_search_links(pool, roots.items[i], &targets, err) < 0)
			return err->code;
		if (i >= own_count)
			strings_add(pool, patterns, anchor(pool, rest + 1, roots.items[i]));
		for (size_t j = 0; j < targets.count; j++) {
			struct resolved target;
			resolve_path(pool, targets.items[j], &target);
			if (path_holder(target.path, shown))
				add_root(pool, &roots, target.path);
			for (size_t k = 0; k < shown->count; k++)
				if (path_within(shown->items[k], target.path))
					add_root(pool, &roots, shown->items[k]);
		}
	}
	return 0;
}

int srt_glob_convert(struct pool *pool, const char *glob, const struct strings *shown,
		     struct strings *patterns, struct error *err)
{
	if (!is_plain_glob(glob))
		return refuse(
			err,
			"it can't be honoured. Keep to *, ?, [a-z], and ** as a whole part of the path");

	/* Our ? stands for one byte, and srt's for a character. */
	AUTO_TEXT struct text wider = { 0 };
	const char *from_home = after_prefix(glob, "~/");
	text_put_replacing(&wider, from_home ? from_home + strspn(from_home, "/") : glob, "?", "?*",
			   SIZE_MAX);
	const char *pattern = anchor(pool, pool_text(pool, &wider),
				     from_home ? paths_home(pool) : paths_cwd(pool));
	strings_add(pool, patterns, pattern);
	return follow_links(pool, pattern, shown, patterns, err);
}
