#include "fuzz.h"
#include "net/wire/http.h"
#include "net/wire/sniff.h"

static const char *read_head(struct pool *pool, struct cursor block, bool is_request,
			     struct head *head)
{
	return is_request ? http_read_request(pool, block, head)
			  : http_read_response(pool, block, false, head);
}

/* What we forward is one head, which reads as the one that was judged. */
static bool check_head(struct cursor block, bool is_request)
{
	AUTO_POOL struct pool pool = { 0 };
	AUTO_TEXT struct text written = { 0 };
	struct head head, again;
	if (read_head(&pool, block, is_request, &head))
		return false;
	(is_request ? http_write_request : http_write_response)(&head, &written);
	struct cursor bytes = cursor_over(written.data, written.size);
	REQUIRE(http_block_size(bytes, &(size_t){ 0 }) == written.size);
	REQUIRE(!read_head(&pool, bytes, is_request, &again));
	REQUIRE(again.framing == head.framing && again.length == head.length);
	REQUIRE(again.fields.count == head.fields.count && again.status == head.status);
	for (size_t i = 0; i < head.fields.count; i++)
		REQUIRE(same(again.fields.items[i].value, head.fields.items[i].value));
	return true;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	size_t scanned = 0, early = http_block_size(cursor_over(data, size / 2), &scanned);
	size_t block = http_block_size(cursor_over(data, size), &(size_t){ 0 });
	REQUIRE((early ?: http_block_size(cursor_over(data, size), &scanned)) == block);

	enum application_protocol protocol = sniff_protocol(data, size),
				  first = sniff_protocol(data, size / 2);
	REQUIRE(!protocol_is_known(first) || first == protocol);
	REQUIRE(!sniff_is_http2_greeting(data, size) || data[3] == 4);
	if (block == 0)
		return 0;
	REQUIRE(!check_head(cursor_over(data, block), true) || protocol == PROTOCOL_HTTP1);
	check_head(cursor_over(data, block), false);
	return 0;
}
