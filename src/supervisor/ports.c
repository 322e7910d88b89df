/* Notices the ports that start to listen inside, and announces or publishes them. */
#include <linux/netlink.h>

#include "base/clock.h"
#include "net/brokers.h"
#include "supervisor/supervisor.h"

#define LOOK_EVERY_MS 1000
#define AUTO_LOOK_EVERY_MS 200
#define OFFERS_MAX 8

/* From here on, the kernel chooses them. Test suites open many, and no one would visit those. */
#define EPHEMERAL_PORT_MIN 32768

/* A --host-port listens inside too, but is the broker's. */
static int find_listening(struct supervisor *supervisor, struct port_set *ports)
{
	const struct network_policy *network = &supervisor->plan->policy->network;
	struct port_watch *watch = &supervisor->ports;
	if (supervisor->network.fd < 0 || supervisor->spec.has_guest)
		return 0;
	if (watch->diag_fd < 0)
		watch->diag_fd = network_open_netlink(&supervisor->network, NETLINK_SOCK_DIAG);
	struct port_set all = { 0 }, brokers = { 0 };
	int status = watch->diag_fd < 0 ? watch->diag_fd : listening_find(watch->diag_fd, &all);
	for (size_t i = 0; i < network->host_port_count; i++)
		port_set_add(&brokers, network->host_ports[i]);
	for (size_t i = 0; i < all.count; i++)
		if (!port_set_has(&brokers, all.items[i]))
			port_set_add(ports, all.items[i]);
	return status;
}

static const struct publication *find_published(const struct supervisor *supervisor, uint16_t port)
{
	const struct brokers *brokers = supervisor->parts.brokers;
	return brokers ? published_find(brokers_published(brokers), port) : NULL;
}

static void publish(struct supervisor *supervisor, uint16_t port, const struct port_set *listening)
{
	AUTO_POOL struct pool pool = { 0 };
	struct error err;
	if (brokers_publish(supervisor->parts.brokers, port, listening, &err) == 0) {
		const char *news = published_describe(find_published(supervisor, port), &pool);
		brokers_log_update(supervisor->parts.brokers, news);
		supervisor_tell(supervisor, news, true);
	} else if (port_set_add(&supervisor->ports.told, port)) {
		supervisor_tell(supervisor,
				pool_printf(&pool, "port %u is not published: %s", port, err.text),
				true);
	}
}

/* Only of a port that has lasted from one look to the next, and when the screen has room. */
static void offer(struct supervisor *supervisor, uint16_t port)
{
	AUTO_POOL struct pool pool = { 0 };
	struct port_watch *watch = &supervisor->ports;
	if (port < EPHEMERAL_PORT_MIN && port_set_has(&watch->last, port) &&
	    watch->told.count < OFFERS_MAX &&
	    (supervisor->request->lasting || terminal_shows_lines(&supervisor->terminal)) &&
	    port_set_add(&watch->told, port))
		supervisor_tell(
			supervisor,
			pool_printf(
				&pool,
				"port %u listens inside. To reach it: hutch update %s --publish %u",
				port, supervisor->request->name, port),
			true);
}

void ports_watch(struct supervisor *supervisor)
{
	struct port_watch *watch = &supervisor->ports;
	bool publishes = supervisor->plan->policy->network.publishes_all;
	uint64_t now_ms = clock_now_ms(), due_ms = watch->next_ms;
	if (now_ms < due_ms || supervisor_is_ending(supervisor) ||
	    (!publishes && (!supervisor->request->name || watch->has_failed)))
		return;
	watch->next_ms = now_ms + (publishes ? AUTO_LOOK_EVERY_MS : LOOK_EVERY_MS);
	if (due_ms == 0)
		return; /* so a short run pays nothing */

	struct port_set now = { 0 };
	int status = find_listening(supervisor, &now);
	if (status < 0 && publishes && !watch->has_failed) {
		struct error err;
		fail(&err, status,
		     "list the listening ports for --publish auto, which needs the kernel's tcp_diag");
		supervisor_tell(supervisor, err.text, false);
	}
	watch->has_failed = status < 0;
	for (size_t i = 0; i < now.count; i++) {
		if (find_published(supervisor, now.items[i]))
			continue;
		if (publishes)
			publish(supervisor, now.items[i], &now);
		else
			offer(supervisor, now.items[i]);
	}
	watch->last = now;
}

struct strings ports_list(struct supervisor *supervisor, struct pool *pool)
{
	struct strings pairs = { 0 };
	const struct brokers *brokers = supervisor->parts.brokers;
	for (size_t i = 0; brokers && i < brokers_published(brokers)->count; i++) {
		const struct publication *one = &brokers_published(brokers)->items[i].bound;
		files_add(pool, &pairs, pool_printf(pool, "%u", one->port),
			  pool_string(pool, publication_format(one).text));
	}
	struct port_set listening = { 0 };
	find_listening(supervisor, &listening);
	for (size_t i = 0; i < listening.count; i++)
		if (!find_published(supervisor, listening.items[i]))
			files_add(pool, &pairs, pool_printf(pool, "%u", listening.items[i]), "");
	return pairs;
}
