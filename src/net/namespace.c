#include "net/namespace.h"

#include <linux/netlink.h>
#include <linux/nsfs.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <netinet/tcp.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "base/fd.h"
#include "base/helper.h"
#include "net/redirect.h"

#define KEEPALIVE_IDLE_S 60
#define FREE_PORT_ATTEMPTS 8

static void set_option(int fd, int level, int name, int value)
{
	setsockopt(fd, level, name, &value, sizeof(value));
}

int network_tcp_socket(int family)
{
	int fd = socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	if (fd < 0)
		return -errno;
	set_option(fd, IPPROTO_TCP, TCP_NODELAY, true);
	set_option(fd, IPPROTO_TCP, TCP_KEEPIDLE, KEEPALIVE_IDLE_S);
	set_option(fd, SOL_SOCKET, SO_KEEPALIVE, true);
	return fd;
}

static int add_listener(struct listenings *made, const struct address *address, uint16_t port,
			int role)
{
	union socket_address place;
	socklen_t size = address_to_socket(address, port, &place);
	AUTO_CLOSE int fd = role == LISTEN_DNS
				    ? socket(AF_INET, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0)
				    : network_tcp_socket(place.any.sa_family);
	if (fd < 0)
		return -errno;
	set_option(fd, SOL_SOCKET, SO_REUSEADDR, role != LISTEN_DNS);

	/* Nothing is lost or late on loopback, so the pacing of a default such as BBR only costs.
	 */
	if (role != LISTEN_DNS)
		setsockopt(fd, IPPROTO_TCP, TCP_CONGESTION, "reno", strlen("reno"));

	/* A new IPv6 address is not ready at once. */
	set_option(fd, IPPROTO_IP, IP_FREEBIND, role == LISTEN_REDIRECTED);
	if (bind(fd, &place.any, size) < 0 || (role != LISTEN_DNS && listen(fd, SOMAXCONN) < 0))
		return -errno;
	made->items[made->count++] = (struct listening){ take_fd(&fd), role };
	return 0;
}

static uint16_t last_port(const struct listenings *made)
{
	union socket_address place = { 0 };
	uint16_t port;
	getsockname(made->items[made->count - 1].fd, &place.any, &(socklen_t){ sizeof(place) });
	address_from_socket(&place, &port);
	return port;
}

/* "localhost" may mean either address. A host need not have the second. */
static int listen_on_loopback(struct listenings *made, uint16_t port, int role)
{
	struct address v4 = address_from_v4(INADDR_LOOPBACK);
	int status = add_listener(made, &v4, port, role);
	if (status < 0)
		return status;
	status = add_listener(made, &ADDRESS_LOOPBACK_V6, port ?: last_port(made), role);
	if (status == 0 || status == -EAFNOSUPPORT || status == -EADDRNOTAVAIL)
		return 0;
	close_fd(&made->items[--made->count].fd);
	return status;
}

/* Where the kernel can't do this, every connection opens before the broker has dialled. */
static void hold_syns(const struct address *self, struct network *network, struct listenings *made)
{
	int log_fd = address_is_v4(self) ? redirect_open_log() : -1;
	if (log_fd >= 0) {
		made->items[made->count++] = (struct listening){ log_fd, LISTEN_SYNS };
		network->logs_syns = true;
	}
	AUTO_CLOSE int raw_fd = network->logs_syns ? redirect_open_raw(self) : -1;
	if (raw_fd >= 0 && redirect_hold(self) == 0)
		made->items[made->count++] =
			(struct listening){ take_fd(&raw_fd),
					    address_is_v4(self) ? LISTEN_RAW_V4 : LISTEN_RAW_V6 };
}

static int divert(const struct address *self, struct network *network, struct listenings *made,
		  struct error *err)
{
	int status = add_listener(made, self, REDIRECT_PORT, LISTEN_REDIRECTED);
	if (status == 0 && address_is_v4(self))
		status = add_listener(made, self, PORT_DNS, LISTEN_DNS);
	if (status < 0)
		return fail(err, status, "listen for the broker");
	if (redirect_to(self, err) < 0)
		return err->code;
	hold_syns(self, network, made);
	return 0;
}

static int add_addresses(struct network *network, struct error *err)
{
	struct address self = address_from_v4(REDIRECT_SELF_V4);
	if (network->has_v4)
		return 0;
	if (redirect_add_self(&self, err) < 0)
		return err->code;
	network->has_v4 = true;

	/* With an IPv4 address alone, the C library would stop finding ::1 for "localhost". */
	network->has_v6 = redirect_add_self(&REDIRECT_SELF_V6, &(struct error){ 0 }) == 0;
	return 0;
}

static int open_egress(const struct network_policy *policy, struct network *network,
		       struct listenings *made, struct error *err)
{
	struct address self = address_from_v4(REDIRECT_SELF_V4);
	if (!network->diverts_v4) {
		/* A run that began with no rules has no resolv.conf, and goes on asking 127.0.0.1.
		 */
		if (!network->has_v4 && network->dns_fd >= 0)
			made->items[made->count++] =
				(struct listening){ take_fd(&network->dns_fd), LISTEN_DNS };
		close_fd(&network->dns_fd);
		if (add_addresses(network, err) < 0 || divert(&self, network, made, err) < 0)
			return err->code;
		network->diverts_v4 = true;
	}
	if (!network->has_v6 || network->diverts_v6 || !network_has_ipv6(policy))
		return 0;
	network->diverts_v6 = true;
	return divert(&REDIRECT_SELF_V6, network, made, err);
}

/* Takes the socket. With no resolv.conf, as in a plain run, resolvers ask 127.0.0.1. */
static int hear_lookups(struct network *network, struct network_options options, int *fd,
			struct error *err)
{
	if (options.may_have_egress && add_addresses(network, err) < 0)
		return err->code;
	struct address address =
		address_from_v4(options.may_have_egress ? REDIRECT_SELF_V4 : INADDR_LOOPBACK);
	union socket_address place;
	socklen_t size = address_to_socket(&address, PORT_DNS, &place);

	/* A name server of the command's own can then take the port over. */
	if (options.opens_low_ports)
		set_option(*fd, SOL_SOCKET, SO_REUSEADDR, true);
	if (bind(*fd, &place.any, size) < 0)
		return fail(err, -errno, "listen for the sandbox's lookups");
	network->dns_fd = take_fd(fd);
	return 0;
}

struct creation {
	int users_fd;
	struct network *network;
	const struct network_policy *policy;
	struct network_options options;
	struct listenings *made;
};

static int enter(const struct network *network, int users_fd, struct error *err)
{
	if (setns(users_fd, CLONE_NEWUSER) < 0 || setns(network->fd, CLONE_NEWNET) < 0)
		return fail(err, -errno, "enter the sandbox's network");
	return 0;
}

static int create_from_inside(void *argument, struct error *err)
{
	const struct creation *creation = argument;
	const struct network_policy *policy = creation->policy;
	if (enter(creation->network, creation->users_fd, err) < 0)
		return err->code;

	struct ifreq loopback = { .ifr_name = "lo", .ifr_flags = IFF_UP | IFF_RUNNING };
	AUTO_CLOSE int fd = socket(AF_INET, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	if (fd < 0 || ioctl(fd, SIOCSIFFLAGS, &loopback) < 0)
		return fail(err, -errno, "bring up the sandbox's loopback");
	if (creation->options.opens_low_ports)
		write_setting(AT_FDCWD, "/proc/sys/net/ipv4/ip_unprivileged_port_start", "%d",
			      REDIRECT_PORT + 1);
	if (network_has_egress(policy) &&
	    open_egress(policy, creation->network, creation->made, err) < 0)
		return err->code;
	for (size_t i = 0; i < policy->host_port_count; i++) {
		uint16_t port = policy->host_ports[i];
		int status = listen_on_loopback(creation->made, port, port);
		if (status < 0)
			return fail(err, status, "listen for --host-port %u", port);
	}
	return network_has_egress(policy)
		       ? 0
		       : hear_lookups(creation->network, creation->options, &fd, err);
}

int network_create(struct network *network, int users_fd, const struct network_policy *policy,
		   struct network_options options, struct listenings *made, struct error *err)
{
	return helper_run(
		(struct helper){ create_from_inside,
				 &(struct creation){ users_fd, network, policy, options, made },
				 .is_vfork = true },
		err);
}

static int extend_from_inside(void *argument, struct error *err)
{
	const struct creation *creation = argument;
	return enter(creation->network, creation->users_fd, err)
		       ?: open_egress(creation->policy, creation->network, creation->made, err);
}

int network_extend(struct network *network, int users_fd, const struct network_policy *policy,
		   struct listenings *made, struct error *err)
{
	return network_has_egress(policy)
		       ? helper_run((struct helper){ extend_from_inside,
						     &(struct creation){ users_fd, network, policy,
									 .made = made },
						     .is_vfork = true },
				    err)
		       : 0;
}

static int stop_holding_from_inside(void *argument, struct error *err)
{
	const struct network *network = argument;
	AUTO_CLOSE int users_fd = ioctl(network->fd, NS_GET_USERNS);
	if (enter(network, users_fd, err) < 0)
		return err->code;
	struct address self = address_from_v4(REDIRECT_SELF_V4);
	redirect_stop_holding(&self);
	if (network->diverts_v6)
		redirect_stop_holding(&REDIRECT_SELF_V6);
	return 0;
}

void network_stop_holding(struct network *network)
{
	if (network->logs_syns)
		helper_run((struct helper){ stop_holding_from_inside, network, .is_vfork = true },
			   &(struct error){ 0 });
	network->logs_syns = false;
}

struct opening {
	const struct network *network;
	int protocol, fd;
};

static int open_from_inside(void *argument, struct error *err)
{
	struct opening *opening = argument;
	AUTO_CLOSE int users_fd = ioctl(opening->network->fd, NS_GET_USERNS);
	if (enter(opening->network, users_fd, err) < 0)
		return err->code;
	opening->fd =
		socket(AF_NETLINK, SOCK_RAW | SOCK_NONBLOCK | SOCK_CLOEXEC, opening->protocol);
	return opening->fd < 0 ? fail(err, -errno, "open a netlink socket") : 0;
}

int network_open_netlink(const struct network *network, int protocol)
{
	struct opening opening = { network, protocol, -1 };
	return helper_run((struct helper){ open_from_inside, &opening, .is_vfork = true },
			  &(struct error){ 0 })
		       ?: opening.fd;
}

int network_publish(struct publication *one, struct listenings *made, struct error *err)
{
	/* A port that is free for IPv4 may be taken for IPv6. */
	int status = -EADDRINUSE;
	for (int left = one->host_port > 0 ? 1 : FREE_PORT_ATTEMPTS;
	     status == -EADDRINUSE && left > 0; left--)
		status = one->has_address
				 ? add_listener(made, &one->address, one->host_port, one->port)
				 : listen_on_loopback(made, one->host_port, one->port);
	if (status == 0) {
		one->host_port = last_port(made);
		return 0;
	}
	fail(err, status, "listen on %s for --publish", publication_format(one).text);
	if (status == -EADDRNOTAVAIL)
		return error_advise(err, "This machine has no such address");
	return error_advise(
		err,
		"In its place, give --publish 0:%u for any free port, or --publish HOSTPORT:%u",
		one->port, one->port);
}

void listenings_close(struct listenings *listenings)
{
	while (listenings->count > 0)
		close_fd(&listenings->items[--listenings->count].fd);
}
