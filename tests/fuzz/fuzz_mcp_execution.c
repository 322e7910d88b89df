#include "front/mcp/execution.h"
#include "fuzz.h"

#define BASE64_LETTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/="

static void check(const uint8_t *data, size_t size, const char *head)
{
	struct execution execution = { .text.bytes_max = 64 };
	execution_add(&execution, head, strlen(head));
	for (size_t at = 0; at < size; at += 50)
		execution_add(&execution, (const char *)data + at, min_u64(size - at, 50));
	REQUIRE(capture_output(&execution.text).size <= 64);
	REQUIRE(json_array_size(execution.images) <= EXECUTION_IMAGES_MAX);
	for (size_t i = 0; i < json_array_size(execution.images); i++) {
		const char *image = json_text(json_array_get(execution.images, i), "data");
		REQUIRE(image[0] && !image[strspn(image, BASE64_LETTERS)] &&
			strlen(image) % 4 == 0);
	}
	execution_free(&execution);
}

/* As a whole answer, and as events alone. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	check(data, size, "");
	check(data, size, "HTTP/1.1 200 OK\r\n\r\n");
	return 0;
}
