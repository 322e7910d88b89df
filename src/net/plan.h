/* The network's part in a plan. */
#pragma once

#include "plan/core/builder.h"

/* plan.c: a resolver inside, the launcher's proxy, and approvals. */
int plan_network(struct plan *plan, struct error *err);

/* Puts the launcher's proxies in a broker's config. */
int plan_find_proxies(struct pool *pool, struct broker_config *config, struct error *err);

/* certificates.c */
int plan_trust(struct plan *plan, struct error *err);

/* Whether this is a lasting sandbox whose broker starts only with its first rule. The plan then
 * leaves the files of certificates empty. */
bool plan_defers_broker(struct plan *plan);

/* Fills in the certificates that are trusted inside. `pem` is the sandbox's own authority, or "".
 */
int plan_add_authority(struct plan *plan, const char *pem, struct error *err);

/* secrets.c: finds their values, and then hides them. */
int plan_secrets(struct plan *plan, struct error *err);

/* Puts placeholders in the command and its variables. */
int plan_hide_secrets(struct plan *plan, struct error *err);

/* Refuses network rules that hold a secret's value, since they are shown inside, and in the log. */
int plan_check_rules(const struct plan *plan, const struct network_policy *network,
		     struct error *err);
