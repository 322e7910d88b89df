#include "net/redirect.h"

#include <linux/netfilter.h>
#include <linux/netfilter/nf_tables.h>
#include <linux/netfilter/nfnetlink.h>
#include <linux/netfilter/nfnetlink_log.h>
#include <linux/rtnetlink.h>
#include <sys/socket.h>

#include "base/fd.h"
#include "net/netlink.h"
#include "net/wire/syn.h"

#define LOOPBACK_INDEX 1
#define TABLE "hutch"
#define CHAIN "output"
#define HOLD_CHAIN "hold"
#define PRIORITY_OF_DNAT (-100)
#define LOG_GROUP 0
#define MARK_OF_BROKER 1
#define LOG_BUFFER_BYTES (4 * MIB) /* the kernel grants what the host allows */
#define NEW (NLM_F_CREATE | NLM_F_APPEND)

/* What differs between IPv4 and IPv6. */
struct family {
	uint8_t number;
	size_t address_bytes;
	uint32_t destination_at; /* in a packet */
	uint8_t loopback[ADDRESS_BITS / 8];
	size_t loopback_bytes;
};

static const struct family *family_of(const struct address *address)
{
	static const struct family V4 = { AF_INET, 4, 16, { IN_LOOPBACKNET }, 1 };
	static const struct family V6 = { AF_INET6, 16, 24, { [15] = 1 }, 16 };
	return address_is_v4(address) ? &V4 : &V6;
}

static const uint8_t *bytes_of(const struct address *address)
{
	return address->bytes + sizeof(address->bytes) - family_of(address)->address_bytes;
}

bool redirect_is_self(const struct address *address)
{
	return address_is_v4(address) ? address_v4_number(address) == REDIRECT_SELF_V4
				      : memcmp(address, &REDIRECT_SELF_V6, sizeof(*address)) == 0;
}

struct address redirect_name_address(const struct rules *allow, uint32_t index)
{
	struct address address = address_from_v4(REDIRECT_NAMES_V4 + index);
	for (size_t i = 0; i < allow->count; i++)
		if (allow->items[i].kind == RULE_CIDR &&
		    cidr_holds(&allow->items[i].cidr, &address))
			return address_from_v4(REDIRECT_SPARE_NAMES_V4 + index);
	return address;
}

int redirect_add_self(const struct address *self, struct error *err)
{
	const struct family *family = family_of(self);
	struct ifaddrmsg header = { family->number, (uint8_t)(family->address_bytes * 8),
				    IFA_F_NODAD, RT_SCOPE_UNIVERSE, LOOPBACK_INDEX };
	struct netlink_batch batch = { 0 };
	netlink_request(&batch, RTM_NEWADDR, NEW, &header, sizeof(header));
	netlink_put(&batch, IFA_LOCAL, bytes_of(self), family->address_bytes);
	int status = netlink_send(&batch, NETLINK_ROUTE);
	return status < 0 ? fail(err, status, "give the sandbox an address") : 0;
}

/* IPv6 turns any other kind of route to the loopback into a refusal. */
static int add_route(const struct address *self)
{
	const struct family *family = family_of(self);
	bool is_v4 = address_is_v4(self);
	struct rtmsg header = { .rtm_family = family->number,
				.rtm_table = RT_TABLE_MAIN,
				.rtm_protocol = RTPROT_BOOT,
				.rtm_scope = is_v4 ? RT_SCOPE_LINK : RT_SCOPE_HOST,
				.rtm_type = is_v4 ? RTN_UNICAST : RTN_LOCAL };
	struct netlink_batch batch = { 0 };
	netlink_request(&batch, RTM_NEWROUTE, NEW, &header, sizeof(header));
	netlink_put(&batch, RTA_OIF, &(uint32_t){ LOOPBACK_INDEX }, sizeof(uint32_t));
	return netlink_send(&batch, NETLINK_ROUTE);
}

static void start_change(struct netlink_batch *batch, const struct family *family, uint16_t type)
{
	netlink_request(batch, NFNL_SUBSYS_NFTABLES << 8 | type, NEW,
			&(struct nfgenmsg){ family->number }, sizeof(struct nfgenmsg));
}

static void mark_batch(struct netlink_batch *batch, uint16_t type)
{
	netlink_request(batch, type, 0, &(struct nfgenmsg){ .res_id = htons(NFNL_SUBSYS_NFTABLES) },
			sizeof(struct nfgenmsg));
}

/* A chain for NAT sees only the first packet of a connection, so it costs the others nothing. */
static void add_chain(struct netlink_batch *batch, const struct family *family, const char *chain,
		      int priority, uint32_t policy)
{
	start_change(batch, family, NFT_MSG_NEWTABLE);
	netlink_put_string(batch, NFTA_TABLE_NAME, TABLE);
	start_change(batch, family, NFT_MSG_NEWCHAIN);
	netlink_put_string(batch, NFTA_CHAIN_TABLE, TABLE);
	netlink_put_string(batch, NFTA_CHAIN_NAME, chain);
	netlink_put_string(batch, NFTA_CHAIN_TYPE, "nat");
	netlink_put_be32(batch, NFTA_CHAIN_POLICY, policy);
	size_t hook = netlink_nest(batch, NFTA_CHAIN_HOOK);
	netlink_put_be32(batch, NFTA_HOOK_HOOKNUM, NF_INET_LOCAL_OUT);
	netlink_put_be32(batch, NFTA_HOOK_PRIORITY, (uint32_t)priority);
	netlink_end_nest(batch, hook);
}

static void change_rules(struct netlink_batch *batch, const struct family *family,
			 const char *chain, uint16_t type)
{
	start_change(batch, family, type);
	netlink_put_string(batch, NFTA_RULE_TABLE, TABLE);
	netlink_put_string(batch, NFTA_RULE_CHAIN, chain);
}

/* One step of a rule. Each of its attributes is a number, apart from the last, which may be data.
 */
struct expression {
	const char *name;
	struct {
		uint16_t type;
		uint32_t value;
	} numbers[4];
	const void *data; /* NULL: the verdict */
	size_t data_size;
	uint32_t verdict;
	uint16_t data_type;
	bool has_short_numbers;
};

static void put_data(struct netlink_batch *batch, const struct expression *expression)
{
	size_t data = netlink_nest(batch, expression->data_type);
	if (expression->data) {
		netlink_put(batch, NFTA_DATA_VALUE, expression->data, expression->data_size);
	} else {
		size_t verdict = netlink_nest(batch, NFTA_DATA_VERDICT);
		netlink_put_be32(batch, NFTA_VERDICT_CODE, expression->verdict);
		netlink_end_nest(batch, verdict);
	}
	netlink_end_nest(batch, data);
}

static void add_rule(struct netlink_batch *batch, const struct family *family, const char *chain,
		     const struct expression *expressions)
{
	change_rules(batch, family, chain, NFT_MSG_NEWRULE);
	size_t rule = netlink_nest(batch, NFTA_RULE_EXPRESSIONS);
	for (const struct expression *at = expressions; at->name; at++) {
		size_t element = netlink_nest(batch, NFTA_LIST_ELEM);
		netlink_put_string(batch, NFTA_EXPR_NAME, at->name);
		size_t attributes = netlink_nest(batch, NFTA_EXPR_DATA);
		for (size_t i = 0; i < COUNT_OF(at->numbers) && at->numbers[i].type; i++)
			if (at->has_short_numbers)
				netlink_put(batch, at->numbers[i].type,
					    &(uint16_t){ htons((uint16_t)at->numbers[i].value) },
					    sizeof(uint16_t));
			else
				netlink_put_be32(batch, at->numbers[i].type, at->numbers[i].value);
		if (at->data_type)
			put_data(batch, at);
		netlink_end_nest(batch, attributes);
		netlink_end_nest(batch, element);
	}
	netlink_end_nest(batch, rule);
}

static struct expression equals(const void *value, size_t size)
{
	return (struct expression){ "cmp",
				    { { NFTA_CMP_SREG, NFT_REG_1 }, { NFTA_CMP_OP, NFT_CMP_EQ } },
				    value,
				    size,
				    .data_type = NFTA_CMP_DATA };
}

static struct expression store(uint32_t where, const void *value, size_t size)
{
	return (struct expression){ "immediate",
				    { { NFTA_IMMEDIATE_DREG, where } },
				    value,
				    size,
				    .data_type = NFTA_IMMEDIATE_DATA };
}

static struct expression verdict(uint32_t code)
{
	struct expression expression = store(NFT_REG_VERDICT, NULL, 0);
	expression.verdict = code;
	return expression;
}

static struct expression meta(uint32_t key)
{
	return (struct expression){ "meta",
				    { { NFTA_META_DREG, NFT_REG_1 }, { NFTA_META_KEY, key } } };
}

/* ip daddr PREFIX accept */
static void leave_alone(struct netlink_batch *batch, const struct family *family, const char *chain,
			const uint8_t *prefix, size_t size)
{
	const struct expression rule[] = {
		{ "payload",
		  { { NFTA_PAYLOAD_DREG, NFT_REG_1 },
		    { NFTA_PAYLOAD_BASE, NFT_PAYLOAD_NETWORK_HEADER },
		    { NFTA_PAYLOAD_OFFSET, family->destination_at },
		    { NFTA_PAYLOAD_LEN, (uint32_t)size } } },
		equals(prefix, size),
		verdict(NF_ACCEPT),
		{ 0 },
	};
	add_rule(batch, family, chain, rule);
}

/* Begins a batch with a new chain, which lets be what stays within the sandbox. */
static void begin_chain(struct netlink_batch *batch, const struct address *self, const char *chain,
			int priority, uint32_t policy)
{
	const struct family *family = family_of(self);
	mark_batch(batch, NFNL_MSG_BATCH_BEGIN);
	add_chain(batch, family, chain, priority, policy);
	leave_alone(batch, family, chain, family->loopback, family->loopback_bytes);
	leave_alone(batch, family, chain, bytes_of(self), family->address_bytes);
}

static int commit(struct netlink_batch *batch)
{
	mark_batch(batch, NFNL_MSG_BATCH_END);
	return netlink_send(batch, NETLINK_NETFILTER);
}

/* meta l4proto tcp dnat to SELF:PORT */
static void divert_tcp(struct netlink_batch *batch, const struct address *self)
{
	const struct family *family = family_of(self);
	const uint8_t tcp = IPPROTO_TCP;
	const uint16_t port = htons(REDIRECT_PORT);
	const struct expression rule[] = {
		meta(NFT_META_L4PROTO),
		equals(&tcp, sizeof(tcp)),
		store(NFT_REG_1, bytes_of(self), family->address_bytes),
		store(NFT_REG_2, &port, sizeof(port)),
		{ "nat",
		  { { NFTA_NAT_TYPE, NFT_NAT_DNAT },
		    { NFTA_NAT_FAMILY, family->number },
		    { NFTA_NAT_REG_ADDR_MIN, NFT_REG_1 },
		    { NFTA_NAT_REG_PROTO_MIN, NFT_REG_2 } } },
		{ 0 },
	};
	add_rule(batch, family, CHAIN, rule);
}

int redirect_to(const struct address *self, struct error *err)
{
	struct netlink_batch batch = { 0 };
	begin_chain(&batch, self, CHAIN, PRIORITY_OF_DNAT, NF_DROP);
	divert_tcp(&batch, self);
	int status = commit(&batch);
	if (status < 0) {
		fail(err, status, "lead the sandbox's connections to the broker");
		return error_advise(
			err,
			"That needs nftables with NAT. As root: modprobe -a nft_chain_nat nft_nat");
	}
	status = add_route(self);
	return status < 0 ? fail(err, status, "give the sandbox a route") : 0;
}

/* meta l4proto tcp meta mark 0 log group LOG_GROUP drop */
int redirect_hold(const struct address *self)
{
	const uint8_t tcp = IPPROTO_TCP;
	const uint32_t unmarked = 0;
	const struct expression rule[] = {
		meta(NFT_META_L4PROTO),
		equals(&tcp, sizeof(tcp)),
		meta(NFT_META_MARK),
		equals(&unmarked, sizeof(unmarked)),
		{ "log", { { NFTA_LOG_GROUP, LOG_GROUP } }, .has_short_numbers = true },
		verdict(NF_DROP),
		{ 0 },
	};
	struct netlink_batch batch = { 0 };
	begin_chain(&batch, self, HOLD_CHAIN, PRIORITY_OF_DNAT - 1, NF_ACCEPT);
	add_rule(&batch, family_of(self), HOLD_CHAIN, rule);
	return commit(&batch);
}

int redirect_stop_holding(const struct address *self)
{
	struct netlink_batch batch = { 0 };
	mark_batch(&batch, NFNL_MSG_BATCH_BEGIN);
	change_rules(&batch, family_of(self), HOLD_CHAIN, NFT_MSG_DELRULE);
	return commit(&batch);
}

int redirect_open_log(void)
{
	const struct nfulnl_msg_config_cmd command = { NFULNL_CFG_CMD_BIND };
	const struct nfulnl_msg_config_mode mode = { htonl(SYN_PACKET_BYTES_MAX),
						     NFULNL_COPY_PACKET };
	struct netlink_batch batch = { 0 };
	netlink_request(&batch, NFNL_SUBSYS_ULOG << 8 | NFULNL_MSG_CONFIG, 0,
			&(struct nfgenmsg){ .res_id = htons(LOG_GROUP) }, sizeof(struct nfgenmsg));
	netlink_put(&batch, NFULA_CFG_CMD, &command, sizeof(command));
	netlink_put(&batch, NFULA_CFG_MODE, &mode, sizeof(mode));

	/* Each packet comes at once, in a datagram of its own. */
	netlink_put_be32(&batch, NFULA_CFG_QTHRESH, 1);
	int fd = netlink_open(&batch, NETLINK_NETFILTER);
	if (fd >= 0)
		setsockopt(fd, SOL_SOCKET, SO_RCVBUF, &(int){ LOG_BUFFER_BYTES }, sizeof(int));
	return fd;
}

int redirect_open_raw(const struct address *self)
{
	AUTO_CLOSE int fd = socket(family_of(self)->number, SOCK_RAW | SOCK_NONBLOCK | SOCK_CLOEXEC,
				   IPPROTO_RAW);
	if (fd < 0 ||
	    setsockopt(fd, SOL_SOCKET, SO_MARK, &(int){ MARK_OF_BROKER }, sizeof(int)) < 0)
		return -errno;
	return take_fd(&fd);
}
