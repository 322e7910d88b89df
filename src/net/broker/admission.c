#include "net/broker/admission.h"

#include <stdio.h>

/* For a connection that no rule speaks of. */
static struct admission decide_uncovered(const struct network_policy *network,
					 const struct target *target, struct decision decision)
{
	const struct host *host = &target->host;
	const char *quote = strchr(host->name, ':') ? "'" : "";
	const char *variable = network->asks ? NULL : network_secret_for_api(network, host);
	struct admission admission = { ADMISSION_REFUSED };
	char *flag = admission.flag;

	/* Neither a yes nor advice that covers the whole host should undo the user's rule. */
	if (network_narrows(network, host)) {
		snprintf(flag, sizeof(admission.flag), "--allow %s%s%s", quote,
			 target_format(target).text, quote);
		admission.refusal = refusal_new(
			REASON_NO_RULE,
			"that host's path rules are for another port. To allow all on this one: %s",
			flag);
		return admission;
	}
	if (variable) {
		snprintf(flag, sizeof(admission.flag), "--secret %s@%s", variable,
			 target_as_rule(target).text);
		admission.refusal = refusal_new(
			REASON_NO_RULE, "no rule allows it. To allow it, with the token: %s", flag);
		return admission;
	}
	snprintf(flag, sizeof(admission.flag), "--allow %s%s%s", quote, target_as_rule(target).text,
		 quote);

	/* A person can't be expected to know what lies at a private address. */
	if (!network->asks || (host->is_address && address_restriction(&host->address)))
		admission.refusal = refusal_for_connection(target, decision);
	else
		admission.kind = ADMISSION_ASK;
	return admission;
}

struct admission admission_decide(const struct network_policy *network,
				  const struct strings *approved, const struct target *target,
				  struct decision decision)
{
	if (decision.ruling == RULING_ALLOWED)
		return (struct admission){ ADMISSION_BY_RULE };
	if (decision.ruling == RULING_DENIED)
		return (struct admission){ ADMISSION_REFUSED,
					   refusal_for_connection(target, decision) };
	struct admission admission = decide_uncovered(network, target, decision);
	if (admission.kind == ADMISSION_ASK && strings_have(approved, target->host.name))
		return (struct admission){ ADMISSION_APPROVED };
	return admission;
}
