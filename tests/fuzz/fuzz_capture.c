#include <jansson.h>

#include "front/lib/capture.h"
#include "front/lib/output.h"
#include "fuzz.h"

/* The first two bytes give the limit, and the size of each piece. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	if (size < 2)
		return 0;
	struct capture capture = { data[0] };
	for (size_t at = 0, step = data[1] + 1U; at < size; at += step) {
		capture_add(&capture, (const char *)data + at, min_u64(step, size - at));
		REQUIRE(capture.kept.size <= 2 * capture.bytes_max);
	}
	struct hutch_output output = capture_output(&capture);
	size_t tail = output.size - output.gap;
	REQUIRE(output.size == min_u64(size, data[0]) && output.size + output.omitted == size);
	REQUIRE(memcmp(output.bytes, data, output.gap) == 0 && output.bytes[output.size] == '\0');
	REQUIRE(memcmp(output.bytes + output.gap, data + size - tail, tail) == 0);

	AUTO_TEXT struct text text = { 0 };
	output_put(&text, &output);
	json_t *string = json_string(text_string(&text));
	REQUIRE(string && json_string_length(string) == text.size);
	json_decref(string);
	text_free(&capture.kept);
	return 0;
}
