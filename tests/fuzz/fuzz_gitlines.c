#include "base/path.h"
#include "fuzz.h"
#include "workspace/git/lines.h"

#define HASH "0123456789abcdef0123456789abcdef01234567"

/* Taking one ref out leaves each of the others as it was. */
static void check_packed(struct pool *pool, const char *text)
{
	AUTO_TEXT struct text whole = { 0 }, less = { 0 };
	json_t *all = gitlines_packed(pool, text), *gone = json_object(), *hash;
	REQUIRE(!gitlines_packed_without(text, gone, &whole) && same(text_string(&whole), text));
	const char *name;
	json_object_foreach (all, name, hash)
		REQUIRE(after_prefix(name, "refs/") && !strchr(name, '\n') &&
			gitlines_ref(pool, records_get(all, name)));
	name = json_object_iter_key(json_object_iter(all));
	if (name) {
		records_set(pool, gone, name, "");
		REQUIRE(gitlines_packed_without(text, gone, &less));
		json_t *rest = gitlines_packed(pool, text_string(&less));
		REQUIRE(json_object_del(all, name) == 0 && json_equal(all, rest));
		json_decref(rest);
	}
	json_decref(all);
	json_decref(gone);
}

/* A tag at the end is found, and goes with the line that peels it. */
static void check_last_tag(struct pool *pool, const char *text)
{
	AUTO_TEXT struct text less = { 0 };
	const char *more = pool_printf(pool, "%s\n" HASH " refs/tags/last\n^" HASH "\n", text);
	json_t *all = gitlines_packed(pool, more), *gone = json_pack("{ss}", "refs/tags/last", "");
	REQUIRE(same(records_get(all, "refs/tags/last") ?: "", HASH) &&
		gitlines_packed_without(more, gone, &less));
	REQUIRE(strstr(text, "refs/tags/last") || same(less.data, pool_printf(pool, "%s\n", text)));
	json_decref(all);
	json_decref(gone);
}

/* The first line is the path. The last rule that matches counts, and a blank one matches nothing.
 */
static void check_ignore_rules(struct pool *pool, const char *text)
{
	const char *path =
		path_clean(pool, pool_printf(pool, "/%.*s/x", (int)strcspn(text, "\n"), text)) + 1;
	enum gitlines_verdict verdict = gitlines_ignore(text, path, true);
	REQUIRE(verdict != GITLINES_KEPT || strchr(text, '!'));
	REQUIRE(verdict || !gitlines_ignore(text, path, false));
	REQUIRE(gitlines_ignore(pool_printf(pool, "%s\n \n\r\n/\n!\n#x", text), path, true) ==
		verdict);
	REQUIRE(gitlines_ignore(pool_printf(pool, "%s\n**/x/ \r\n", text), path, true) ==
		GITLINES_IGNORED);
	REQUIRE(gitlines_ignore(pool_printf(pool, "%s\n!x", text), path, false) == GITLINES_KEPT);
}

/* Only the labels go, whatever they are. */
static void check_labels(struct pool *pool, const char *text)
{
	AUTO_TEXT struct text plain = { 0 }, marked = { 0 };
	bool has_markers = gitlines_strip_labels(text, strlen(text), &plain);
	REQUIRE(has_markers || same(text_string(&plain), text));
	const char *more = pool_printf(pool, "<<<<<<< ours\n%s", text);
	REQUIRE(gitlines_strip_labels(more, strlen(more), &marked) &&
		same(marked.data, pool_printf(pool, "<<<<<<<%s", text_string(&plain))));
}

/* The input is each kind of file in turn. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_POOL struct pool pool = { 0 };
	AUTO_TEXT struct text input = { 0 };
	text_add(&input, (const char *)data, size);
	const char *text = text_string(&input), *value = gitlines_ref(&pool, text);
	REQUIRE(!value || (after_prefix(text, value) && !strchr(value, '\n')));
	check_packed(&pool, text);
	check_last_tag(&pool, text);
	check_ignore_rules(&pool, text);
	check_labels(&pool, text);

	REQUIRE(!gitlines_is_ref_or_log(pool_printf(&pool, "%s\n[core]\n", text)));
	REQUIRE(gitlines_is_ref_or_log(text) ==
		gitlines_is_ref_or_log(pool_printf(&pool, HASH "\n%s", text)));
	bool runs_commands = gitlines_todo_runs_commands(text);
	REQUIRE(runs_commands ? strchr(text, 'x') != NULL
			      : !strstr(text, "\nexec ") && !strstr(text, "\nx "));
	REQUIRE(gitlines_todo_runs_commands(pool_printf(&pool, "%s\n exec make\n", text)));
	return 0;
}
