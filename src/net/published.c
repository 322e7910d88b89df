#include "net/published.h"

#include "base/fd.h"

/* Root could listen on a lower one, where the host's programs expect a trusted service. */
#define AUTOMATIC_PORT_MIN 1024

static bool is_same(const struct publication *a, const struct publication *b)
{
	return a->port == b->port && a->host_port == b->host_port &&
	       a->has_address == b->has_address &&
	       memcmp(&a->address, &b->address, sizeof(a->address)) == 0;
}

static int add(struct published *published, struct published_port one, struct error *err)
{
	if (published->count == NETWORK_PORTS_MAX)
		return refuse(err, "%d ports are published already", NETWORK_PORTS_MAX);
	if (network_publish(&one.bound, &published->sockets, err) < 0)
		return err->code;
	published->items[published->count++] = one;
	return 0;
}

/* One that was opened by itself is the policy's from now on. */
static bool claim(struct published *published, const struct publication *asked)
{
	for (struct published_port *one = published->items;
	     one < published->items + published->count; one++) {
		if (is_same(one->is_automatic ? &one->bound : &one->asked, asked)) {
			*one = (struct published_port){ *asked, one->bound };
			return true;
		}
	}
	return false;
}

int published_follow(struct published *published, const struct network_policy *network,
		     struct error *err)
{
	size_t count = published->count, socket_count = published->sockets.count;
	for (size_t i = 0; i < network->publication_count; i++) {
		const struct publication *asked = &network->publications[i];
		if (claim(published, asked) ||
		    add(published, (struct published_port){ *asked, *asked }, err) == 0)
			continue;
		published->count = count;
		while (published->sockets.count > socket_count)
			close_fd(&published->sockets.items[--published->sockets.count].fd);
		return err->code;
	}
	return 0;
}

int published_add(struct published *published, uint16_t port, struct error *err)
{
	struct published_port one = { .bound = { .host_port = port, .port = port },
				      .is_automatic = true };
	if (port >= AUTOMATIC_PORT_MIN && add(published, one, err) == 0)
		return 0;
	one.bound.host_port = 0;
	return add(published, one, err);
}

static bool is_wanted(const struct published_port *one, const struct network_policy *network,
		      const struct port_set *listening)
{
	if (one->is_automatic)
		return network->publishes_all &&
		       (!listening || port_set_has(listening, one->bound.port));
	for (size_t i = 0; i < network->publication_count; i++)
		if (is_same(&one->asked, &network->publications[i]))
			return true;
	return false;
}

bool published_drop(struct published *published, const struct network_policy *network,
		    const struct port_set *listening)
{
	size_t count = published->count;
	published->count = 0;
	for (size_t i = 0; i < count; i++)
		if (is_wanted(&published->items[i], network, listening))
			published->items[published->count++] = published->items[i];
	return published->count < count;
}

void published_reopen(struct published *published)
{
	size_t count = published->count;
	published->count = 0;
	listenings_close(&published->sockets);
	for (size_t i = 0; i < count; i++)
		add(published, published->items[i], &(struct error){ 0 });
}

const struct publication *published_find(const struct published *published, uint16_t port)
{
	for (size_t i = 0; i < published->count; i++)
		if (published->items[i].bound.port == port)
			return &published->items[i].bound;
	return NULL;
}

const char *published_describe(const struct publication *bound, struct pool *pool)
{
	return pool_printf(pool, "port %u is published at %s", bound->port,
			   publication_format(bound).text);
}

struct strings published_list_chosen(const struct published *published, struct pool *pool)
{
	struct strings lines = { 0 };
	for (size_t i = 0; i < published->count; i++)
		if (!published->items[i].is_automatic && published->items[i].asked.host_port == 0)
			strings_add(pool, &lines,
				    published_describe(&published->items[i].bound, pool));
	return lines;
}
