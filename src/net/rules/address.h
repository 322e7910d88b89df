/* IP addresses, and which of them are public. Nothing here sends a packet. */
#pragma once

#include <netinet/in.h>

#include "base/util.h"

#define ADDRESS_BITS 128
#define ADDRESS_V4_AT 12

/* An IPv4 address is held in its mapped form, so that each has one spelling. */
struct address {
	uint8_t bytes[ADDRESS_BITS / 8];
};

#define ADDRESS_LOOPBACK_V6 ((struct address){ { [15] = 1 } })

struct address_text {
	char text[INET6_ADDRSTRLEN];
};

struct cidr {
	struct address base;
	unsigned bits; /* of all 128 */
};

/* clang-format off */
#define CIDR_V4(a, b, c, d, bits) { { { [10] = 0xff, 0xff, a, b, c, d } }, ADDRESS_V4_AT * 8 + (bits) }
#define CIDR_V6(bits, ...) { { { __VA_ARGS__ } }, bits }
/* clang-format on */

union socket_address {
	struct sockaddr any;
	struct sockaddr_in v4;
	struct sockaddr_in6 v6;
};

/* Four decimal numbers, or IPv6 with or without brackets. */
bool address_parse(const char *text, size_t size, struct address *address);
struct address_text address_format(const struct address *address);

struct address address_from_v4(uint32_t number);
uint32_t address_v4_number(const struct address *address);
bool address_is_v4(const struct address *address);

struct address address_from_socket(const union socket_address *socket, uint16_t *port);
socklen_t address_to_socket(const struct address *address, uint16_t port,
			    union socket_address *socket);

/* NULL if it is public; else "loopback", "link-local", "metadata", "private" or "reserved". */
const char *address_restriction(const struct address *address);

/* An IPv4 range also holds its addresses as NAT64 and 6to4 wrap them. */
bool cidr_holds(const struct cidr *cidr, const struct address *address);
