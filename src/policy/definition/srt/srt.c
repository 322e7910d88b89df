#include "policy/definition/srt/srt.h"

#include <ifaddrs.h>
#include <stdlib.h>

#include "policy/definition/merge.h"
#include "policy/definition/srt/files.h"
#include "policy/passed.h"

/* These need trust, but give the command nothing. */
static const char *const GRANT_NOTHING[] = { "isolation", "vm-accel", "profile",
					     "result",    "name",     NULL };

void srt_drop_grants(struct pool *pool, struct source *source, struct strings *notices)
{
	struct strings names = { 0 };
	AUTO_TEXT struct text list = { 0 };
	size_t kept = 0;
	for (size_t i = 0; i < source->settings.count; i++) {
		struct setting setting = source->settings.items[i];
		const char *name = setting.option->name;
		bool grants = setting.option->effect == EFFECT_LOOSENS && !setting.is_off &&
			      !listed(GRANT_NOTHING, name);
		if (!grants && !same(name, "ask-timeout"))
			source->settings.items[kept++] = setting;
		else if (strings_add_new(pool, &names, name))
			text_printf(&list, "%s%s", names.count > 1 ? ", " : "", name);
	}
	source->settings.count = kept;
	if (names.count > 0)
		strings_add(pool, notices,
			    pool_printf(pool, "%s: left out, since --srt-settings decides: %s",
					source->name, text_string(&list)));
}

static void add_denial(struct pool *pool, struct setting_list *all, const char *rule,
		       const char *origin)
{
	setting_list_add(
		pool, all,
		(struct setting){ option_find("deny"), rule, origin, .source = SETTING_FROM_SRT });
}

/* No rule of ours stands for every host, so each host that the file allows gets one. */
static int deny_ports(struct pool *pool, const struct source *srt, struct setting_list *all,
		      struct error *err)
{
	static const char *const WIDENING[] = { "allow", "secret", "ask" };
	const struct setting *other = NULL;
	for (size_t i = 0; !other && i < COUNT_OF(WIDENING); i++)
		other = merge_find(all, WIDENING[i]);

	for (size_t i = 0; i < srt->extras.denied_ports.count; i++) {
		const struct setting *denial = &srt->extras.denied_ports.items[i];
		if (other)
			return refuse(err, "%s: '*%s' can't be honoured together with --%s",
				      denial->origin, denial->value, other->option->name);
		for (size_t j = 0; j < srt->settings.count; j++) {
			const char *rule = srt->settings.items[j].value;
			if (same(srt->settings.items[j].option->name, "allow"))
				add_denial(pool, all,
					   pool_printf(pool, "%.*s%s",
						       (int)(strrchr(rule, ':') - rule), rule,
						       denial->value),
					   denial->origin);
		}
		if (all->count > NETWORK_FLAGS_MAX + srt->settings.count)
			return refuse(err, "%s: '*%s' makes more than %d rules", denial->origin,
				      denial->value, NETWORK_FLAGS_MAX);
	}
	return 0;
}

static bool allows_every_port(struct pool *pool, const struct source *srt, const struct host *host)
{
	for (size_t i = 0; i < srt->settings.count; i++) {
		struct rule rule;
		if (same(srt->settings.items[i].option->name, "allow") &&
		    rule_parse(pool, srt->settings.items[i].value, &rule, &(struct error){ 0 }) ==
			    0 &&
		    rule.ports == RULE_PORTS_ALL && rule_names(&rule, host))
			return true;
	}
	return false;
}

/* srt lets no name lead to this machine. By ourselves, we refuse only its private addresses. */
static int deny_own_addresses(struct pool *pool, const struct source *srt, struct setting_list *all,
			      struct error *err)
{
	struct ifaddrs *list;
	if (getifaddrs(&list) < 0)
		return fail(err, -errno, "list this machine's addresses for %s", srt->name);
	for (const struct ifaddrs *one = list; one; one = one->ifa_next) {
		int family = one->ifa_addr ? one->ifa_addr->sa_family : AF_UNSPEC;
		if (family != AF_INET && family != AF_INET6)
			continue;
		union socket_address socket = { 0 };
		memcpy(&socket, one->ifa_addr,
		       family == AF_INET ? sizeof(socket.v4) : sizeof(socket.v6));
		struct address address = address_from_socket(&socket, &(uint16_t){ 0 });
		struct host host = host_from_address(&address);
		if (!address_restriction(&address) && !allows_every_port(pool, srt, &host))
			add_denial(pool, all, pool_string(pool, host.name),
				   pool_printf(pool, "%s:(this machine)", srt->name));
	}
	freeifaddrs(list);
	return 0;
}

static int translate_network(struct pool *pool, const struct source *srt, struct setting_list *all,
			     struct error *err)
{
	if (srt->extras.forbids_asking && merge_find(all, "ask"))
		return refuse(err, "%s can't be honoured together with --ask",
			      srt->extras.forbids_asking);
	if (deny_ports(pool, srt, all, err) < 0)
		return err->code;
	for (size_t i = 0; i < srt->settings.count; i++)
		if (srt->settings.items[i].option->read_network)
			setting_list_add(pool, all, srt->settings.items[i]);
	return merge_find(&srt->settings, "allow") ? deny_own_addresses(pool, srt, all, err) : 0;
}

static int check_withheld(const struct setting *variable, const struct setting_list *all,
			  struct error *err)
{
	bool is_passed = passed_unasked(variable->value);
	for (size_t i = 0; i < all->count; i++)
		is_passed |= same(all->items[i].option->name, "env") &&
			     same(all->items[i].value, variable->value);
	if (!is_passed || !getenv(variable->value))
		return 0;
	return refuse(err, "%s: %s can't be withheld, since hutch passes it in. Unset it",
		      variable->origin, variable->value);
}

int srt_translate(struct pool *pool, const struct source *srt, struct setting_list *all,
		  struct strings *notices, struct error *err)
{
	for (size_t i = 0; i < srt->extras.notices.count; i++)
		strings_add(pool, notices, srt->extras.notices.items[i]);
	for (size_t i = 0; i < srt->extras.withheld.count; i++)
		if (check_withheld(&srt->extras.withheld.items[i], all, err) < 0)
			return err->code;
	if (translate_network(pool, srt, all, err) < 0 ||
	    srt_files_translate(pool, srt, all, notices, err) < 0)
		return err->code;
	return pool_check(pool, err);
}
