/* Plays a proxy. An input is a byte that chooses its URL, and then all that it sends. */
#include "fuzz.h"
#include "net/wire/socks.h"

#define PASSWORD "made-up"

/* Gives the replies in pieces of that size. Returns how much of them the handshake took. */
static size_t play(struct socks *socks, struct cursor replies, size_t piece, struct text *out)
{
	size_t taken = 0;
	socks_begin(socks, out);
	for (size_t come = 0; socks->state != SOCKS_CONNECTED;) {
		struct cursor in = cursor_over(replies.at + taken, come - taken);
		if (socks_read(socks, &in, out))
			return 0;
		bool is_stuck = in.left == come - taken;
		REQUIRE(!is_stuck || in.left < SOCKS_REPLY_BYTES_MAX);
		if (is_stuck && come == replies.left)
			return 0;
		taken = come - in.left;
		come = is_stuck ? min_u64(come + piece, replies.left) : come;
	}
	return taken;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const char *const URLS[] = { "socks5://me:" PASSWORD "@p.test", "socks5://p.test",
					    "socks4a://me:" PASSWORD "@p.test" };
	if (size == 0)
		return 0;
	AUTO_POOL struct pool pool = { 0 };
	struct proxy proxy;
	REQUIRE(proxy_parse(&pool, URLS[data[0] % COUNT_OF(URLS)], &proxy, &(struct error){ 0 }) ==
		0);

	struct socks whole = { &proxy, { .host.name = "a.test", .port = PORT_HTTPS } },
		     split = whole;
	struct cursor replies = cursor_over(data + 1, size - 1);
	AUTO_TEXT struct text sent = { 0 }, again = { 0 };
	REQUIRE(play(&whole, replies, size, &sent) == play(&split, replies, 1, &again));
	REQUIRE(sent.size == again.size && memcmp(sent.data, again.data, sent.size) == 0);
	REQUIRE(!memmem(sent.data, sent.size, PASSWORD, strlen(PASSWORD)) ||
		(data[1] == 5 && data[2] == 2));
	return 0;
}
