#include "fuzz.h"
#include "supervisor/complaints.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct output_tail tail = { 0 };
	for (size_t at = 0, step = size % 97 + 1; at < size; at += step)
		output_tail_add(&tail, (const char *)data + at, min_u64(step, size - at));
	REQUIRE(tail.size == min_u64(size, COMPLAINTS_TAIL_BYTES));
	REQUIRE(size == 0 || memcmp(tail.bytes, data + size - tail.size, tail.size) == 0);

	AUTO_POOL struct pool pool = { 0 };
	struct complaint found[COMPLAINTS_MAX];
	size_t count = complaints_find(&pool, output_tail_text(&pool, &tail), found);
	REQUIRE(count <= COMPLAINTS_MAX);
	for (size_t i = 0; i < count; i++)
		REQUIRE(found[i].path[0] && !strpbrk(found[i].path, "\n\r\033"));

	const char *text = output_tail_text(&pool, &tail);
	REQUIRE(complaints_find_paths(&pool, text).count <= COMPLAINTS_MAX);
	REQUIRE(!complaints_name_port(text, 80) || strstr(text, "80") || strchr(text, '-'));
	return 0;
}
