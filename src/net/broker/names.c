#include "net/broker/names.h"

#include <search.h>
#include <stdlib.h>

#include "net/redirect.h"

#define FIRST_ALLOWED 1
#define FIRST_OTHER (FIRST_ALLOWED + NAMES_ALLOWED_MAX)

struct named {
	const char *name;
	uint32_t index;
	bool has_public, has_spare; /* which of that index's addresses it has been given */
	char storage[];
};

static int compare_names(const void *a, const void *b)
{
	return strcmp(((const struct named *)a)->name, ((const struct named *)b)->name);
}

static bool is_allowed(const struct network_policy *network, const struct host *host)
{
	for (size_t i = 0; i < network->allow.count; i++)
		if (rule_names(&network->allow.items[i], host))
			return true;
	return false;
}

/* Returns NULL if there is no memory. */
static struct named *assign(struct names *names, const struct host *host, bool allowed)
{
	struct name_ring *ring = allowed ? &names->allowed : &names->other;
	size_t size = allowed ? NAMES_ALLOWED_MAX : NAMES_OTHER_MAX;
	if (!ring->slots && !(ring->slots = calloc(size, sizeof(struct named *))))
		return NULL;
	struct named **slot = &ring->slots[ring->next];
	if (*slot)
		tdelete(*slot, &names->by_name, compare_names);
	free(*slot);

	size_t name_bytes = strlen(host->name) + 1;
	*slot = calloc(1, sizeof(**slot) + name_bytes);
	if (!*slot)
		return NULL;
	(*slot)->name = memcpy((*slot)->storage, host->name, name_bytes);
	(*slot)->index = (allowed ? FIRST_ALLOWED : FIRST_OTHER) + (uint32_t)ring->next;
	ring->next = (ring->next + 1) % size;
	tsearch(*slot, &names->by_name, compare_names);
	return *slot;
}

bool names_give(struct names *names, const struct network_policy *network, const struct host *host,
		struct address *address)
{
	*address = host->is_address ? host->address : address_from_v4(INADDR_LOOPBACK);
	if (host->is_address || host_is_localhost(host))
		return address_is_v4(address);

	struct named **found = tfind(&(struct named){ host->name }, &names->by_name, compare_names);
	struct named *named = found ? *found : assign(names, host, is_allowed(network, host));
	if (!named)
		return false;
	*address = redirect_name_address(&network->allow, named->index);
	bool is_public = address_v4_number(address) == REDIRECT_NAMES_V4 + named->index;
	named->has_public |= is_public;
	named->has_spare |= !is_public;
	return true;
}

static const struct named *find_named(const struct names *names, uint32_t index)
{
	if (names->allowed.slots && index - FIRST_ALLOWED < NAMES_ALLOWED_MAX)
		return names->allowed.slots[index - FIRST_ALLOWED];
	if (names->other.slots && index - FIRST_OTHER < NAMES_OTHER_MAX)
		return names->other.slots[index - FIRST_OTHER];
	return NULL;
}

bool names_find(const struct names *names, const struct network_policy *network,
		const struct address *address, struct host *host)
{
	*host = host_from_address(address);
	uint32_t number = address_v4_number(address), index = number % REDIRECT_NAMES_MAX;
	bool is_public = number - index == REDIRECT_NAMES_V4;
	if (!address_is_v4(address) || (!is_public && number - index != REDIRECT_SPARE_NAMES_V4))
		return true;

	const struct rules *rules = &network->allow;
	struct address current = redirect_name_address(rules, index);
	bool is_current = address_v4_number(&current) == number;
	const struct named *named = find_named(names, index);
	const char *name = NULL;
	if (named && (is_public ? named->has_public : named->has_spare))
		name = named->name;
	else if (is_current && index - REDIRECT_FIRST_RULE < rules->count &&
		 rules->items[index - REDIRECT_FIRST_RULE].kind == RULE_NAME)
		name = rules->items[index - REDIRECT_FIRST_RULE].name;
	if (!name)
		return true;
	return (is_current || !is_public) && host_parse(name, strlen(name), host);
}
