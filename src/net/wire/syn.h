/* The first packet of a TCP connection, as netfilter logs it, and the two answers to it. */
#pragma once

#include "net/rules/address.h"

#define SYN_HEADER_BYTES_MAX 60
#define SYN_PACKET_BYTES_MAX 120 /* the longest headers of IPv4 and TCP */

struct syn {
	struct address source, destination;
	uint16_t source_port, port;
	unsigned char header[SYN_HEADER_BYTES_MAX]; /* TCP's, with its options */
	size_t header_size;
};

/* Reads a message of nfnetlink_log. Data in a SYN is left out, and TCP sends that again. */
bool syn_read_logged(const void *message, size_t size, struct syn *syn);

/* Reads an IP packet. */
bool syn_read(const void *packet, size_t size, struct syn *syn);

/* These write an IP packet for a raw socket, and return its size. */
size_t syn_write(const struct syn *syn, unsigned char packet[SYN_PACKET_BYTES_MAX]);
size_t syn_write_reset(const struct syn *syn, unsigned char packet[SYN_PACKET_BYTES_MAX]);
