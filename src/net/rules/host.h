/* Hosts and ports, read in one way wherever they come from: flags, DNS, SNI or a Host header. */
#pragma once

#include "net/rules/address.h"

#define HOST_NAME_BYTES_MAX 253
#define HOST_LABEL_BYTES_MAX 63

#define PORT_SSH 22
#define PORT_DNS 53
#define PORT_HTTP 80
#define PORT_HTTPS 443

struct host {
	char name[HOST_NAME_BYTES_MAX + 1]; /* in lower case, with no final dot; or the address */
	bool is_address;
	struct address address;
};

struct target {
	struct host host;
	uint16_t port;
};

struct target_text {
	char text[HOST_NAME_BYTES_MAX + sizeof("[]:65535")];
};

/* A name whose last label is a number is refused, since resolvers would take it for an address. */
bool host_parse(const char *text, size_t size, struct host *host);

struct host host_from_address(const struct address *address);

/* "localhost", and the names beneath it. */
bool host_is_localhost(const struct host *host);

/* From 1 to 65535. */
bool port_parse(const char *text, size_t size, uint16_t *port);

static inline bool port_is_web(uint16_t port)
{
	return port == PORT_HTTP || port == PORT_HTTPS;
}

/* HOST[:PORT]. The port is 0 if there is none. */
bool target_parse(const char *text, size_t size, struct target *target);

/* Leaves out a port of 0. */
struct target_text target_format(const struct target *target);

/* The shortest rule that allows the target. */
struct target_text target_as_rule(const struct target *target);
