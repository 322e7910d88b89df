/* The files in /etc that hutch writes itself: the accounts, the host names and the machine's id. */
#include <ctype.h>
#include <stdlib.h>

#include "base/accounts.h"
#include "init/spec.h"
#include "net/redirect.h"
#include "plan/parts.h"
#include "policy/paths.h"
#include "rootfs/steps.h"

static bool is_user_name(const char *name)
{
	for (const char *at = name; *at; at++)
		if (!isalnum((unsigned char)*at) && !strchr("._-@", *at))
			return false;
	return name[0] && strlen(name) <= POLICY_USER_NAME_MAX && !same(name, "root");
}

static const char *find_user(struct pool *pool, const struct identity *identity)
{
	const char *name = identity->by_root ? NULL : getenv("USER"), *home;
	if (!name && identity->host_uid != IDENTITY_UNUSED_ID)
		accounts_find(pool, identity->host_uid, &name, &home);
	return name && is_user_name(name) ? name : FALLBACK_USER;
}

static void add_accounts(struct plan *plan, const char *path, const char *first, const char *ours,
			 unsigned id, const char *last)
{
	const char *text = plan_has_rootfs(plan) ? plan_stack_accounts(plan, path, ours, id) : NULL;
	plan_add_file(plan, path, text ?: pool_printf(&plan->pool, "%s%s%s", first, ours, last),
		      FROM_SYSTEM);
}

/* An "x" for a password would send programs to a shadow file that lacks the user. */
void plan_account(struct plan *plan)
{
	const struct identity *identity = &plan->identity;
	plan->user = plan->policy->user ?: find_user(&plan->pool, identity);
	add_accounts(plan, "/etc/passwd", "root:x:0:0:root:/root:/bin/sh\n",
		     pool_printf(&plan->pool, "%s:%s:%u:%u:%s:%s:/bin/sh\n", plan->user,
				 plan_has_rootfs(plan) ? "*" : "x", identity->uid, identity->gid,
				 plan->user, plan_home_as_spelled(plan)),
		     identity->uid, "nobody:x:65534:65534:nobody:/nonexistent:/bin/false\n");
	add_accounts(plan, "/etc/group", "root:x:0:\n",
		     pool_printf(&plan->pool, "%s:x:%u:\n", plan->user, identity->gid),
		     identity->gid, "nogroup:x:65534:\n");
}

/* Programs file things under it, so it stays the same for a project or a lasting sandbox. */
static void add_machine_id(struct plan *plan)
{
	const char *parts[] = { "machine-id", plan->lasting.folder ?: plan_project(plan) };
	const char *id = plan_digest(&plan->pool, &(struct strings){ parts, COUNT_OF(parts) });
	plan_add_file(plan, "/etc/machine-id", pool_printf(&plan->pool, "%s\n", id), FROM_SYSTEM);
}

void plan_host_names(struct plan *plan)
{
	add_machine_id(plan);
	const struct network_policy *network = &plan->policy->network;
	AUTO_TEXT struct text hosts = { 0 };
	text_put(&hosts, "127.0.0.1 localhost " SPEC_HOSTNAME "\n::1 localhost ip6-localhost\n");

	/* These addresses go by the rules' order, which may change in a lasting sandbox. */
	for (size_t i = 0; !plan->lasting.folder && i < network->allow.count; i++) {
		struct address address =
			redirect_name_address(&network->allow, REDIRECT_FIRST_RULE + (uint32_t)i);
		if (network->allow.items[i].kind == RULE_NAME)
			text_printf(&hosts, "%s %s\n", address_format(&address).text,
				    network->allow.items[i].name);
	}
	plan_add_file(plan, "/etc/hosts", pool_text(&plan->pool, &hosts), FROM_SYSTEM);

	/* With no rules, the supervisor answers on 127.0.0.1, which a guest can't reach. */
	bool is_offline = !plan_may_have_egress(plan);
	if (is_offline && plan_has_rootfs(plan))
		plan_add_file(plan, "/etc/resolv.conf", "", FROM_SYSTEM);
	plan_add_file(plan, "/etc/nsswitch.conf",
		      pool_printf(&plan->pool, "passwd: files\ngroup: files\nhosts: files%s\n",
				  is_offline && policy_tier(plan->policy)->has_guest ? "" : " dns"),
		      FROM_SYSTEM);
}
