/*
 * Stands in for a login's token endpoint. No request to it passes: the source makes its own from
 * the parameters, keeps the tokens, and gives us a response that has placeholders.
 */
#include "net/broker/broker.h"
#include "net/broker/filter.h"
#include "net/rules/urlpath.h"

#define HTTP_OK 200

struct state {
	uint64_t grant; /* its number, once it has been asked for */
};

static bool may_be_for(struct transaction *transaction, const char *endpoint)
{
	const char *typed = transaction->entry.path;
	struct urlpath path, pattern;
	return typed[0] == '/' &&
	       (!urlpath_read(&transaction->pool, typed, strlen(typed), &path) ||
		!urlpath_read(&transaction->pool, endpoint, strlen(endpoint), &pattern) ||
		urlpath_may_match(&transaction->pool, &path, &pattern));
}

static enum verdict answer(struct transaction *transaction, const struct agent_login *login,
			   const struct source_grant_message *grant)
{
	if (grant->outcome == GRANT_FAILED || grant->outcome == GRANT_REFUSED)
		return transaction_refuse(transaction, refusal_new(grant->outcome == GRANT_FAILED
									   ? REASON_NO_SECRET
									   : REASON_CREDENTIAL,
								   "%s", grant->text));
	audit_allow(&transaction->broker->audit, &transaction->entry);
	if (grant->outcome == GRANT_FOR_PROJECT)
		transaction_warn(
			transaction,
			refusal_new(
				REASON_LOGGED_IN,
				"the command has logged in, for this project alone. If that was not you: hutch logout %s",
				login->name));
	return transaction_answer(transaction, HTTP_OK, "OK", "application/json", grant->text);
}

static enum verdict ask(struct transaction *transaction, const struct agent_login *login,
			struct state *state)
{
	struct secrets *secrets = &transaction->broker->secrets;
	const struct message *message = &transaction->request;
	if (!message->is_whole && message->body.size <= OAUTH_REQUEST_BYTES_MAX)
		return VERDICT_NEEDS_BODY;

	struct oauth_request request;
	if (oauth_read_request(cursor_over(text_string(&message->body), message->body.size),
			       fields_find(&message->fields, "user-agent") ?: "",
			       &request) == OAUTH_GRANT_OTHER)
		return transaction_refuse(
			transaction,
			refusal_new(
				REASON_CREDENTIAL,
				"it is neither a new login nor a refresh of the one that hutch holds. To log in: hutch login %s",
				login->name));
	if (secrets->grants_asked != secrets->grants_answered)
		return VERDICT_WAIT;
	secrets_ask_grant(secrets, &request);
	state->grant = secrets->grants_asked;
	return VERDICT_PASS;
}

static enum verdict on_request(struct transaction *transaction, void *context)
{
	struct state *state = context;
	const struct network_policy *network = &transaction->broker->settings.policy.network;
	const struct secrets *secrets = &transaction->broker->secrets;
	const struct agent_login *login = network->login;
	const struct target *target = &transaction->route->target;
	if (login_applies(login, target) && login->key_path &&
	    may_be_for(transaction, login->key_path))
		return transaction_refuse(
			transaction,
			refusal_new(
				REASON_CREDENTIAL,
				"it would bring a new API key into the sandbox. Make a key outside, and export it"));
	if (!login_is_issued_by(login, target) || !may_be_for(transaction, login->token_path))
		return VERDICT_PASS;

	enum verdict verdict = state->grant > 0 ? VERDICT_PASS : ask(transaction, login, state);
	if (verdict != VERDICT_PASS)
		return verdict;
	if (secrets->grants_answered < state->grant)
		return VERDICT_WAIT;
	if (secrets->grants_answered > state->grant)
		return transaction_refuse(
			transaction, refusal_new(REASON_BUSY, "too many logins are under way"));
	return answer(transaction, login, &secrets->grant);
}

const struct filter LOGIN_FILTER = { sizeof(struct state), on_request };
