/* An input is a request's path on one line, and then the registry's document. */
#include <jansson.h>

#include "fuzz.h"
#include "net/wire/gzip.h"
#include "net/wire/package_index.h"

#define CUTOFF_S 1600000000
#define DECODED_BYTES_MAX 4096

int fuzz_rounds_per_seed = 2000;

static void on_file(void *context, const char *name, uint64_t time_s)
{
	(void)context, (void)time_s;
	REQUIRE(name[0] == '/');
}

/* As a client reads them. */
static void check_times(json_t *document)
{
	const char *version;
	json_t *value;
	json_object_foreach (json_object_get(document, "versions"), version, value) {
		const char *time = json_string_value(
			json_object_get(json_object_get(document, "time"), version));
		REQUIRE(!time || !after_prefix(time, "2030-"));
	}
}

static void check_json(const struct package_index *index, struct cursor document)
{
	json_t *before = json_loadb((const char *)document.at, document.left, 0, NULL);
	json_t *after =
		json_loadb(text_string(&index->out), index->out.size, JSON_DECODE_ANY, NULL);
	REQUIRE(!before || after);
	if (index->request->resource == PACKAGE_NPM_INDEX &&
	    !memchr(document.at, '\\', document.left))
		check_times(after);
	json_decref(before);
	json_decref(after);
}

static void filter(struct pool *pool, const struct package_request *request, struct cursor document)
{
	enum index_status (*run)(struct package_index *, struct cursor) =
		package_is_npm_index(request->resource) ? npm_index_filter : pypi_index_filter;
	struct package_index index = { pool, request, CUTOFF_S, on_file }, again = index;
	bool is_written = run(&index, document) == INDEX_WRITTEN;
	if (is_written && request->resource != PACKAGE_PYPI_HTML)
		check_json(&index, document);
	if (is_written && request->resource == PACKAGE_PYPI_JSON) {
		run(&again, cursor_over(index.out.data, index.out.size));
		REQUIRE(again.held.count == 0);
	}
	text_free(&index.out);
	text_free(&again.out);
}

/* The input also says how to damage its own encoding. */
static void check_gzip(struct cursor all)
{
	AUTO_TEXT struct text encoded = { 0 }, decoded = { 0 }, damaged = { 0 };
	gzip_encode(all, &encoded);
	struct cursor bytes = cursor_over(encoded.data, encoded.size);
	REQUIRE(gzip_decode(bytes, all.left, &decoded) == 0 && decoded.size == all.left &&
		memcmp(decoded.data, all.at, all.left) == 0);
	encoded.data[(all.left * 7) % encoded.size] = (char)cursor_peek(&all);
	REQUIRE(gzip_decode(bytes, DECODED_BYTES_MAX, &damaged) < 0 ||
		damaged.size <= DECODED_BYTES_MAX);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_POOL struct pool pool = { 0 };
	struct cursor document = cursor_over(data, size);
	const uint8_t *end = memchr(data, '\n', size);
	if (!end)
		return 0;
	if (size % 16 == 0)
		check_gzip(document);
	struct cursor first = cursor_split(&document, (size_t)(end - data));
	const char *line = pool_copy(&pool, (const char *)first.at, first.left);
	time_from_http(line);

	for (enum registry registry = REGISTRY_NPM; registry <= REGISTRY_PYPI_FILES; registry++) {
		struct fields fields = { 0 };
		fields_add(&pool, &fields, "accept", size % 2 ? PYPI_JSON_TYPE : line);
		struct package_request request =
			package_request_read(&pool, registry, "GET", line, &fields);
		REQUIRE(request.name);
		REQUIRE(registry != REGISTRY_PYPI_FILES || request.resource == PACKAGE_FILE);
		if (package_is_index(request.resource))
			filter(&pool, &request, document);
	}
	return 0;
}
