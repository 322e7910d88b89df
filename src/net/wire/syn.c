#include "net/wire/syn.h"

#include <linux/netfilter/nfnetlink.h>
#include <linux/netfilter/nfnetlink_log.h>
#include <linux/netlink.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <netinet/tcp.h>

#include "base/cursor.h"

#define WORD_BYTES 4

static bool take(struct cursor *cursor, void *out, size_t size)
{
	const unsigned char *bytes = cursor_take(cursor, size);
	if (bytes)
		memcpy(out, bytes, size);
	return bytes != NULL;
}

static bool read_v4(struct cursor *cursor, struct syn *syn)
{
	struct iphdr ip;
	if (!take(cursor, &ip, sizeof(ip)))
		return false;
	syn->source = address_from_v4(ntohl(ip.saddr));
	syn->destination = address_from_v4(ntohl(ip.daddr));
	size_t size = (size_t)ip.ihl * WORD_BYTES;
	return ip.protocol == IPPROTO_TCP && size >= sizeof(ip) &&
	       cursor_take(cursor, size - sizeof(ip));
}

static bool read_v6(struct cursor *cursor, struct syn *syn)
{
	struct ip6_hdr ip;
	if (!take(cursor, &ip, sizeof(ip)))
		return false;
	memcpy(syn->source.bytes, &ip.ip6_src, sizeof(ip.ip6_src));
	memcpy(syn->destination.bytes, &ip.ip6_dst, sizeof(ip.ip6_dst));
	return ip.ip6_nxt == IPPROTO_TCP && !address_is_v4(&syn->source) &&
	       !address_is_v4(&syn->destination);
}

bool syn_read(const void *packet, size_t size, struct syn *syn)
{
	*syn = (struct syn){ 0 };
	struct cursor cursor = cursor_over(packet, size);
	bool is_v4 = cursor_peek(&cursor) / 16 == IPVERSION;
	struct tcphdr tcp;
	if (!(is_v4 ? read_v4 : read_v6)(&cursor, syn) ||
	    !take(&(struct cursor){ cursor.at, cursor.left }, &tcp, sizeof(tcp)))
		return false;
	syn->source_port = ntohs(tcp.source);
	syn->port = ntohs(tcp.dest);
	syn->header_size = (size_t)tcp.doff * WORD_BYTES;
	return tcp.syn && !tcp.ack && !tcp.rst && syn->header_size >= sizeof(tcp) &&
	       take(&cursor, syn->header, syn->header_size);
}

bool syn_read_logged(const void *message, size_t size, struct syn *syn)
{
	struct cursor cursor = cursor_over(message, size);
	struct nlmsghdr header;
	if (!take(&cursor, &header, sizeof(header)) ||
	    header.nlmsg_type != (NFNL_SUBSYS_ULOG << 8 | NFULNL_MSG_PACKET) ||
	    !cursor_take(&cursor, sizeof(struct nfgenmsg)))
		return false;
	struct nlattr attribute;
	while (take(&cursor, &attribute, sizeof(attribute)) &&
	       attribute.nla_len >= sizeof(attribute)) {
		size_t value_size = attribute.nla_len - sizeof(attribute);
		if (attribute.nla_type == NFULA_PAYLOAD)
			return syn_read(cursor.at, min_u64(value_size, cursor.left), syn);
		if (!cursor_take(&cursor, NLMSG_ALIGN(value_size)))
			break;
	}
	return false;
}

static uint32_t sum_pairs(const unsigned char *bytes, size_t size)
{
	uint32_t sum = 0;
	for (size_t i = 0; i + 1 < size; i += 2)
		sum += (uint32_t)bytes[i] << 8 | bytes[i + 1];
	return sum;
}

/* The prefix of a mapped address adds 0xffff, which counts as 0, so this serves both families. */
static uint16_t checksum(const struct syn *syn, const unsigned char *header)
{
	uint32_t sum = sum_pairs(syn->source.bytes, sizeof(syn->source.bytes)) +
		       sum_pairs(syn->destination.bytes, sizeof(syn->destination.bytes)) +
		       IPPROTO_TCP + (uint32_t)syn->header_size +
		       sum_pairs(header, syn->header_size);
	while (sum > UINT16_MAX)
		sum = (sum & UINT16_MAX) + (sum >> 16);
	return htons((uint16_t)~sum);
}

/* The kernel fills in IPv4's length and checksum. */
static unsigned char *write_ip(const struct syn *syn, unsigned char *at)
{
	if (address_is_v4(&syn->destination)) {
		struct iphdr ip = { .version = IPVERSION,
				    .ihl = sizeof(ip) / WORD_BYTES,
				    .ttl = IPDEFTTL,
				    .protocol = IPPROTO_TCP,
				    .saddr = htonl(address_v4_number(&syn->source)),
				    .daddr = htonl(address_v4_number(&syn->destination)) };
		return mempcpy(at, &ip, sizeof(ip));
	}
	struct ip6_hdr ip = { 0 };
	ip.ip6_vfc = 6 << 4;
	ip.ip6_plen = htons((uint16_t)syn->header_size);
	ip.ip6_nxt = IPPROTO_TCP;
	ip.ip6_hlim = IPDEFTTL;
	memcpy(&ip.ip6_src, syn->source.bytes, sizeof(ip.ip6_src));
	memcpy(&ip.ip6_dst, syn->destination.bytes, sizeof(ip.ip6_dst));
	return mempcpy(at, &ip, sizeof(ip));
}

/* On a loopback, the kernel leaves TCP's checksum unfinished. */
size_t syn_write(const struct syn *syn, unsigned char packet[SYN_PACKET_BYTES_MAX])
{
	unsigned char *header = write_ip(syn, packet);
	unsigned char *end = mempcpy(header, syn->header, syn->header_size);
	unsigned char *check = header + offsetof(struct tcphdr, check);
	memset(check, 0, sizeof(uint16_t));
	memcpy(check, &(uint16_t){ checksum(syn, header) }, sizeof(uint16_t));
	return (size_t)(end - packet);
}

size_t syn_write_reset(const struct syn *syn, unsigned char packet[SYN_PACKET_BYTES_MAX])
{
	struct tcphdr asked, tcp = { 0 };
	memcpy(&asked, syn->header, sizeof(asked));
	tcp.source = asked.dest;
	tcp.dest = asked.source;
	tcp.ack_seq = htonl(ntohl(asked.seq) + 1);
	tcp.doff = sizeof(tcp) / WORD_BYTES;
	tcp.rst = tcp.ack = true;
	struct syn reset = { syn->destination, syn->source, .header_size = sizeof(tcp) };
	memcpy(reset.header, &tcp, sizeof(tcp));
	return syn_write(&reset, packet);
}
