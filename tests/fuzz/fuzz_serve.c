#include "front/serve/parse.h"
#include "front/serve/record.h"
#include "fuzz.h"

static void check_request(struct pool *pool, const char *text)
{
	uint16_t port = 0;
	const char *id = parse_host(pool, text, &port);
	REQUIRE(!id || (port > 0 && strlen(id) <= ID_BYTES_MAX && strstr(text, id)));

	if ((id = parse_route(pool, "/sandboxes/*/fork", text)))
		REQUIRE(!strchr(id, '/') && same(after_prefix(text, "/v2") ?: text,
						 pool_printf(pool, "/sandboxes/%s/fork", id)));

	struct strings pairs = { 0 };
	parse_metadata(pool, text, &pairs);
	REQUIRE(pairs.count % 2 == 0 && (pairs.count > 0) == (text[0] != '\0'));

	int64_t ms;
	struct error err = { 0 };
	REQUIRE(parse_time(text, &ms, &err) == 0 ? llabs(ms) < INT64_C(1) << 48 : err.text[0]);
}

/* A record that can be read is written so that it reads the same. */
static void check_record(const char *text, size_t size)
{
	struct sandbox first, second;
	struct error err;
	if (record_parse(text, size, &first, &err) < 0)
		return;
	REQUIRE(id_node(first.id) && !strchr(first.name, '/') && first.started_ms >= 0);
	char *written = record_format(&first);
	REQUIRE(written && record_parse(written, strlen(written), &second, &err) == 0);
	REQUIRE(same(first.id, second.id) && same(first.access_token, second.access_token) &&
		first.state == second.state && first.end_ms == second.end_ms);
	free(written);
	json_decref(first.config);
	json_decref(second.config);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_POOL struct pool pool = { 0 };
	check_request(&pool, pool_copy(&pool, (const char *)data, size));
	check_record((const char *)data, size);
	return 0;
}
