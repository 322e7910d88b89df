#include "changes/git_index.h"
#include "fuzz.h"

/* An index that can be written reads back with the same entries. */
static void check_index(struct pool *pool, const struct text *bytes)
{
	const struct index *parsed = index_parse(pool, bytes);
	struct index copy = { 0 };
	AUTO_TEXT struct text written = { 0 };
	for (size_t i = 0; parsed && i < parsed->count; i++)
		index_add(pool, &copy, &parsed->entries[i]);
	if (!parsed || !index_write(&copy, &written))
		return;
	const struct index *again = index_parse(pool, &written);
	REQUIRE(again && again->count == parsed->count);
	for (size_t i = 0; i < parsed->count; i++) {
		REQUIRE(same(again->entries[i].path, parsed->entries[i].path));
		REQUIRE(git_entry_is_same(again->entries[i].entry, parsed->entries[i].entry));
		REQUIRE(memcmp(again->entries[i].stat, parsed->entries[i].stat, INDEX_STAT_BYTES) ==
			0);
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_POOL struct pool pool = { 0 };
	AUTO_OBJECT struct object object = { OBJECT_COMMIT };
	text_add(&object.content, (const char *)data, size);

	struct commit commit;
	if (object_parse_commit(&pool, &object, &commit))
		REQUIRE(!strchr(commit.subject, '\n') && !strchr(commit.author, '\n'));

	struct object_id target;
	const char *message;
	object.type = OBJECT_TAG;
	if (object_parse_tag(&object, &target, &message))
		REQUIRE(strlen(message) < size);

	struct cursor tree = cursor_over(data, size);
	for (struct tree_entry next; object_next_in_tree(&tree, &next) && next.name;)
		REQUIRE(next.name[0] && next.entry.mode && object_compare_names(&next, &next) == 0);

	check_index(&pool, &object.content);
	return 0;
}
