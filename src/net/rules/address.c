#include "net/rules/address.h"

#include <arpa/inet.h>

/* clang-format off */
static const struct cidr MAPPED = CIDR_V4(0, 0, 0, 0, 0);
static const struct cidr NAT64 = CIDR_V6(96, 0x00, 0x64, 0xff, 0x9b);
static const struct cidr SIX_TO_FOUR = CIDR_V6(16, 0x20, 0x02);

/* The first match counts. */
static const struct {
	struct cidr range;
	const char *restriction;
} RANGES[] = {
	{ CIDR_V4(169, 254, 169, 254, 32), "metadata" },
	{ CIDR_V4(168, 63, 129, 16, 32),   "metadata" }, /* Azure */
	{ CIDR_V4(100, 100, 100, 200, 32), "metadata" }, /* Alibaba */
	{ CIDR_V4(100, 100, 100, 100, 32), "metadata" }, /* Tailscale's own services */
	{ CIDR_V4(100, 96, 0, 96, 32),     "metadata" }, /* Volcengine */
	{ CIDR_V4(0, 0, 0, 0, 8),          "loopback" }, /* Linux takes 0.0.0.0 for the host itself */
	{ CIDR_V4(127, 0, 0, 0, 8),        "loopback" },
	{ CIDR_V4(169, 254, 0, 0, 16),     "link-local" },
	{ CIDR_V4(10, 0, 0, 0, 8),         "private" },
	{ CIDR_V4(100, 64, 0, 0, 10),      "private" },
	{ CIDR_V4(172, 16, 0, 0, 12),      "private" },
	{ CIDR_V4(192, 168, 0, 0, 16),     "private" },
	{ CIDR_V4(192, 0, 0, 0, 24),       "reserved" },
	{ CIDR_V4(198, 18, 0, 0, 15),      "reserved" },
	{ CIDR_V4(224, 0, 0, 0, 3),        "reserved" },
	{ CIDR_V4(0, 0, 0, 0, 0),          NULL },

	{ CIDR_V6(32, 0xfd, 0x00, 0x0e, 0xc2), "metadata" }, /* AWS */
	{ CIDR_V6(127, 0),                     "loopback" },
	{ CIDR_V6(10, 0xfe, 0x80),             "link-local" },
	{ CIDR_V6(10, 0xfe, 0xc0),             "private" },
	{ CIDR_V6(7, 0xfc),                    "private" },
	{ CIDR_V6(32, 0x20, 0x01, 0x00, 0x00), "reserved" }, /* Teredo, which wraps any IPv4 address */
	{ CIDR_V6(3, 0x20),                    NULL },
};
/* clang-format on */

static bool has_prefix(const struct address *address, const struct cidr *cidr)
{
	size_t whole = cidr->bits / 8, rest = cidr->bits % 8;
	return memcmp(address->bytes, cidr->base.bytes, whole) == 0 &&
	       (rest == 0 || (address->bytes[whole] ^ cidr->base.bytes[whole]) >> (8 - rest) == 0);
}

static struct address map_v4(const void *bytes)
{
	struct address address = MAPPED.base;
	memcpy(address.bytes + ADDRESS_V4_AT, bytes, sizeof(uint32_t));
	return address;
}

static struct address unwrap(const struct address *address)
{
	if (has_prefix(address, &NAT64))
		return map_v4(address->bytes + ADDRESS_V4_AT);
	return has_prefix(address, &SIX_TO_FOUR) ? map_v4(address->bytes + 2) : *address;
}

bool address_parse(const char *text, size_t size, struct address *address)
{
	bool has_brackets = size >= 2 && text[0] == '[' && text[size - 1] == ']';
	char copy[INET6_ADDRSTRLEN] = { 0 };
	size -= has_brackets ? 2 : 0;
	if (size >= sizeof(copy) || memchr(text + has_brackets, '\0', size))
		return false;
	memcpy(copy, text + has_brackets, size);

	*address = MAPPED.base;
	return (!has_brackets && inet_pton(AF_INET, copy, address->bytes + ADDRESS_V4_AT) == 1) ||
	       inet_pton(AF_INET6, copy, address->bytes) == 1;
}

struct address_text address_format(const struct address *address)
{
	struct address_text out = { "" };
	if (address_is_v4(address))
		inet_ntop(AF_INET, address->bytes + ADDRESS_V4_AT, out.text, sizeof(out.text));
	else
		inet_ntop(AF_INET6, address->bytes, out.text, sizeof(out.text));
	return out;
}

struct address address_from_v4(uint32_t number)
{
	return map_v4(&(uint32_t){ htonl(number) });
}

uint32_t address_v4_number(const struct address *address)
{
	uint32_t number;
	memcpy(&number, address->bytes + ADDRESS_V4_AT, sizeof(number));
	return ntohl(number);
}

bool address_is_v4(const struct address *address)
{
	return has_prefix(address, &MAPPED);
}

struct address address_from_socket(const union socket_address *socket, uint16_t *port)
{
	bool is_v4 = socket->any.sa_family == AF_INET;
	*port = ntohs(is_v4 ? socket->v4.sin_port : socket->v6.sin6_port);
	if (is_v4)
		return map_v4(&socket->v4.sin_addr);
	struct address address;
	memcpy(address.bytes, &socket->v6.sin6_addr, sizeof(address.bytes));
	return address;
}

socklen_t address_to_socket(const struct address *address, uint16_t port,
			    union socket_address *socket)
{
	if (address_is_v4(address)) {
		socket->v4 = (struct sockaddr_in){ .sin_family = AF_INET, .sin_port = htons(port) };
		socket->v4.sin_addr.s_addr = htonl(address_v4_number(address));
		return sizeof(socket->v4);
	}
	socket->v6 = (struct sockaddr_in6){ .sin6_family = AF_INET6, .sin6_port = htons(port) };
	memcpy(&socket->v6.sin6_addr, address->bytes, sizeof(address->bytes));
	return sizeof(socket->v6);
}

const char *address_restriction(const struct address *address)
{
	struct address plain = unwrap(address);
	for (size_t i = 0; i < COUNT_OF(RANGES); i++)
		if (has_prefix(&plain, &RANGES[i].range))
			return RANGES[i].restriction;
	return "reserved";
}

bool cidr_holds(const struct cidr *cidr, const struct address *address)
{
	if (!address_is_v4(&cidr->base))
		return !address_is_v4(address) && has_prefix(address, cidr);
	struct address plain = unwrap(address);
	return has_prefix(&plain, cidr);
}
