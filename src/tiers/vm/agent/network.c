/* A VM's addresses and routes. */
#include <arpa/inet.h>
#include <linux/rtnetlink.h>
#include <net/if.h>

#include "net/netlink.h"
#include "tiers/vm/agent/vm.h"
#include "tiers/vm/subnet.h"

#define NEW (NLM_F_CREATE | NLM_F_APPEND)

static const struct side {
	uint8_t family, bits;
	size_t size;
	const char *own, *gateway;
} SIDES[] = {
	{ AF_INET, SUBNET_V4_BITS, 4, SUBNET_V4_GUEST, SUBNET_V4_GATEWAY },
	{ AF_INET6, SUBNET_V6_BITS, 16, SUBNET_V6_GUEST, SUBNET_V6_GATEWAY },
};

static void bring_up(struct netlink_batch *batch, unsigned index)
{
	struct ifinfomsg header = { .ifi_index = (int)index,
				    .ifi_flags = IFF_UP,
				    .ifi_change = IFF_UP };
	netlink_request(batch, RTM_NEWLINK, 0, &header, sizeof(header));
}

static void put_address(struct netlink_batch *batch, uint16_t type, const struct side *side,
			const char *text)
{
	struct in6_addr address;
	inet_pton(side->family, text, &address);
	netlink_put(batch, type, &address, side->size);
}

static void add_side(struct netlink_batch *batch, unsigned index, const struct side *side)
{
	struct ifaddrmsg address = { side->family, side->bits, IFA_F_NODAD, RT_SCOPE_UNIVERSE,
				     index };
	netlink_request(batch, RTM_NEWADDR, NEW, &address, sizeof(address));
	put_address(batch, IFA_LOCAL, side, side->own);
	struct rtmsg route = { side->family, .rtm_table = RT_TABLE_MAIN,
			       .rtm_protocol = RTPROT_BOOT, .rtm_type = RTN_UNICAST };
	netlink_request(batch, RTM_NEWROUTE, NEW, &route, sizeof(route));
	put_address(batch, RTA_GATEWAY, side, side->gateway);
}

int network_configure(bool has_card, struct error *err)
{
	struct netlink_batch batch = { 0 };
	unsigned card = has_card ? if_nametoindex("eth0") : 0;
	bring_up(&batch, if_nametoindex("lo"));
	if (has_card)
		bring_up(&batch, card);
	for (size_t i = 0; has_card && i < COUNT_OF(SIDES); i++)
		add_side(&batch, card, &SIDES[i]);
	int status = netlink_send(&batch, NETLINK_ROUTE);
	return status < 0 ? fail(err, status, "set up the network") : 0;
}
