/* The first decision on a connection: by the rules, or by a person. */
#include "net/broker/admission.h"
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
	struct admission admission =
		admission_decide(network, &broker->settings.config.lists[BROKER_APPROVED], target,
				 connection->route.decision);
	if (admission.kind == ADMISSION_BY_RULE)
		return admit(connection);
	if (admission.kind == ADMISSION_APPROVED)
		return admit_as_approved(connection);
	if (admission.kind == ADMISSION_REFUSED)
		return connection_refuse(connection, admission.refusal);

	int number = asks_put(&broker->asks, target, BROKER_CHANNEL_FD);
	if (number < 0)
		return connection_refuse(
			connection,
			refusal_new(REASON_UNANSWERED,
				    "too many questions have been asked. To allow it: %s",
				    admission.flag));
	connection->question = (size_t)number;
	return connection_enter(connection, PHASE_ASKING);
}

bool admit_ask_step(struct connection *connection)
{
	enum answer answer = connection->broker->asks.hosts[connection->question].answer;
	const struct network_policy *network = &connection->broker->settings.policy.network;
	if (answer == ANSWER_WITHDRAWN ||
	    decide_connection(network, &connection->route.target).ruling != RULING_UNCOVERED)
		return admit_connection(connection);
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
