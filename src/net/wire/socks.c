#include "net/wire/socks.h"

#define COMMAND_CONNECT 1
#define LOGIN_VERSION 1
#define V4_GRANTED 90
#define V4_REPLY_BYTES 8
#define V4_NAME_FOLLOWS 1 /* as the address 0.0.0.1 */

#define NOT_SOCKS "its reply is not SOCKS. Check the scheme in the proxy's URL"

enum method {
	METHOD_NONE = 0,
	METHOD_PASSWORD = 2,
};

enum address_type {
	TYPE_V4 = 1,
	TYPE_NAME = 3,
	TYPE_V6 = 4,
};

static void put_byte(struct text *out, size_t byte)
{
	text_put_number(out, byte, 1);
}

static void put_counted(struct text *out, const char *string)
{
	put_byte(out, strlen(string));
	text_put(out, string);
}

static void put_terminated(struct text *out, const char *string)
{
	text_add(out, string, strlen(string) + 1);
}

static void request_v4(struct socks *socks, struct text *out)
{
	const struct host *host = &socks->target.host;
	put_byte(out, 4);
	put_byte(out, COMMAND_CONNECT);
	text_put_number(out, socks->target.port, 2);
	bool has_number = host->is_address && address_is_v4(&host->address);
	text_put_number(out, has_number ? address_v4_number(&host->address) : V4_NAME_FOLLOWS, 4);
	put_terminated(out, socks->proxy->user ?: "");
	if (!has_number)
		put_terminated(out, host->name);
	socks->state = SOCKS_AWAITS_CONNECTION;
}

static void request_v5(struct socks *socks, struct text *out)
{
	const struct host *host = &socks->target.host;
	put_byte(out, 5);
	put_byte(out, COMMAND_CONNECT);
	put_byte(out, 0);
	if (!host->is_address) {
		put_byte(out, TYPE_NAME);
		put_counted(out, host->name);
	} else if (address_is_v4(&host->address)) {
		put_byte(out, TYPE_V4);
		text_put_number(out, address_v4_number(&host->address), 4);
	} else {
		put_byte(out, TYPE_V6);
		text_add(out, (const char *)host->address.bytes, sizeof(host->address.bytes));
	}
	text_put_number(out, socks->target.port, 2);
	socks->state = SOCKS_AWAITS_CONNECTION;
}

void socks_begin(struct socks *socks, struct text *out)
{
	if (socks->proxy->kind == PROXY_SOCKS4) {
		request_v4(socks, out);
		return;
	}
	put_byte(out, 5);
	put_byte(out, socks->proxy->user ? 2 : 1);
	put_byte(out, METHOD_NONE);
	if (socks->proxy->user)
		put_byte(out, METHOD_PASSWORD);
	socks->state = SOCKS_AWAITS_METHOD;
}

static const char *read_method(struct socks *socks, const unsigned char reply[2], struct text *out)
{
	if (reply[0] != 5)
		return NOT_SOCKS;
	if (reply[1] == METHOD_NONE) {
		request_v5(socks, out);
		return NULL;
	}
	if (!socks->proxy->user)
		return "it wants a login. Give a user and password in the proxy's URL";
	if (reply[1] != METHOD_PASSWORD)
		return "it takes no login by password";
	put_byte(out, LOGIN_VERSION);
	put_counted(out, socks->proxy->user);
	put_counted(out, socks->proxy->password);
	socks->state = SOCKS_AWAITS_LOGIN;
	return NULL;
}

static const char *read_connection_v4(struct socks *socks, struct cursor *in)
{
	if (cursor_peek(in) > 0)
		return NOT_SOCKS;
	const unsigned char *reply = cursor_take(in, V4_REPLY_BYTES);
	if (reply && reply[1] != V4_GRANTED)
		return "it turned the request down, or could not connect";
	if (reply)
		socks->state = SOCKS_CONNECTED;
	return NULL;
}

static const char *read_connection_v5(struct socks *socks, struct cursor *in)
{
	static const char *const FAILURES[] = {
		[1] = "it reports a general failure",
		[2] = "its rules forbid the connection",
		[3] = "the network is unreachable",
		[4] = "the host is unreachable",
		[5] = "the host refused the connection",
		[6] = "the connection timed out",
		[7] = "it doesn't make connections",
		[8] = "it doesn't take this kind of address",
	};
	struct cursor rest = *in;
	const unsigned char *head = cursor_take(&rest, 5); /* up to the address's first byte */
	if (!head)
		return NULL;
	if (head[0] != 5 || head[1] >= COUNT_OF(FAILURES))
		return NOT_SOCKS;
	if (head[1] != 0)
		return FAILURES[head[1]];

	size_t address_bytes = head[3] == TYPE_V4 ? 4 : ADDRESS_BITS / 8;
	if (head[3] == TYPE_NAME)
		address_bytes = 1 + (size_t)head[4];
	else if (head[3] != TYPE_V4 && head[3] != TYPE_V6)
		return NOT_SOCKS;
	if (cursor_take(in, 4 + address_bytes + 2))
		socks->state = SOCKS_CONNECTED;
	return NULL;
}

const char *socks_read(struct socks *socks, struct cursor *in, struct text *out)
{
	if (socks->proxy->kind == PROXY_SOCKS4)
		return read_connection_v4(socks, in);
	if (socks->state == SOCKS_AWAITS_CONNECTION)
		return read_connection_v5(socks, in);
	const unsigned char *reply = cursor_take(in, 2);
	if (!reply)
		return NULL;
	if (socks->state == SOCKS_AWAITS_METHOD)
		return read_method(socks, reply, out);
	if (reply[1] != 0)
		return "it turned the login down. Check the user and password in the proxy's URL";
	request_v5(socks, out);
	return NULL;
}
