/* The first decision on a connection: by the rules, or by a person. */
#include "net/broker/connection.h"

static bool admit(struct connection *connection)
{
	if (connection->route.has_secret)
		connection->redactor.needles = &connection->broker->secrets.needles;
	return connection_enter(connection, PHASE_DETECTING);
}

static bool admit_as_approved(struct connection *connection)
{
	connection->route.is_approved = true;
	return admit(connection);
}

bool admit_connection(struct connection *connection)
{
	if (connection->is_local)
		return connection_enter(connection, PHASE_RELAYING);

	struct broker *broker = connection->broker;
	const struct network_policy *network = &broker->settings.policy.network;
	const struct target *target = &connection->route.target;
	connection->route = route_to(network, target);
	struct decision decision = connection->route.decision;
	if (decision.ruling == RULING_ALLOWED)
		return admit(connection);

	/* Neither a yes nor advice that covers the whole host should undo the user's rule. */
	if (decision.ruling == RULING_UNCOVERED && network_narrows(network, &target->host))
		return connection_refuse(
			connection,
			refusal_new(
				REASON_NO_RULE,
				"that host's path rules are for another port. To allow all on this one: --allow %s",
				target_format(target).text));

	const char *variable = network_secret_for_api(network, &target->host);
	if (decision.ruling == RULING_UNCOVERED && !network->asks && variable)
		return connection_refuse(
			connection,
			refusal_new(
				REASON_NO_RULE,
				"no rule allows it. To allow it, with the token: --secret %s@%s",
				variable, target_as_rule(target).text));

	/* A person can't be expected to know what lies at a private address. */
	if (decision.ruling == RULING_DENIED || !network->asks ||
	    (target->host.is_address && address_restriction(&target->host.address)))
		return connection_refuse(connection, refusal_for_connection(target, decision));
	if (strings_have(&broker->settings.config.lists[BROKER_APPROVED], target->host.name))
		return admit_as_approved(connection);

	int number = asks_put(&broker->asks, target, BROKER_CHANNEL_FD);
	if (number < 0)
		return connection_refuse(
			connection,
			refusal_new(REASON_UNANSWERED,
				    "too many questions have been asked. To allow it: --allow %s",
				    target_as_rule(target).text));
	connection->question = (size_t)number;
	return connection_enter(connection, PHASE_ASKING);
}

bool admit_ask_step(struct connection *connection)
{
	enum answer answer = connection->broker->asks.hosts[connection->question].answer;
	if (answer == ANSWER_ONCE || answer == ANSWER_RUN || answer == ANSWER_ALWAYS)
		return admit_as_approved(connection);
	if (answer == ANSWER_NO)
		return connection_refuse(connection,
					 refusal_new(REASON_DECLINED, "the answer was no"));
	if (answer == ANSWER_AWAITED && connection->broker->finish_at_ms == 0)
		return false;
	return connection_refuse(
		connection,
		refusal_new(REASON_UNANSWERED, "no one answered %s. To allow it: --allow %s",
			    answer == ANSWER_NONE ? "in time" : "before the run ended",
			    target_as_rule(&connection->route.target).text));
}
