/* Puts secrets in the place of their placeholders, and renews one that the host no longer takes. */
#include "net/broker/broker.h"
#include "net/broker/filter.h"
#include "net/rules/lent.h"
#include "net/wire/swap.h"

#define HTTP_UNAUTHORIZED 401

struct state {
	struct secret *carried; /* by the request, and renewable if any is; or NULL */
	unsigned version;       /* of its value then */
};

static bool swap(struct transaction *transaction, struct fields *fields, const char **target,
		 const char *placeholder, const char *value)
{
	bool is_swapped = swap_in_query(&transaction->pool, target,
					transaction->route->target.host.name, placeholder, value);
	for (size_t i = 0; i < fields->count; i++)
		is_swapped |=
			swap_in_field(&transaction->pool, &fields->items[i], placeholder, value);
	return is_swapped;
}

/* Swapping it for itself changes nothing. */
static bool carries(struct transaction *transaction, const struct secret *secret)
{
	return secrets_apply(&transaction->broker->secrets, secret, &transaction->route->target) &&
	       swap(transaction, &transaction->request.fields, &transaction->target,
		    secret->placeholder, secret->placeholder);
}

enum verdict transaction_await_secret(struct transaction *transaction, struct secret *secret)
{
	if (secret_is_stale(secret) && secrets_renew(&transaction->broker->secrets, secret))
		return VERDICT_WAIT;
	if (secret->value[0])
		return VERDICT_PASS;
	return transaction_refuse(transaction,
				  refusal_new(REASON_NO_SECRET, "%s", secret->problem));
}

static enum verdict on_request(struct transaction *transaction, void *context)
{
	struct state *state = context;
	struct secrets *secrets = &transaction->broker->secrets;
	struct secret *end =
		secrets->items + (transaction->route->is_verified ? secrets->count : 0);
	for (struct secret *secret = secrets->items; secret < end; secret++) {
		enum verdict verdict = carries(transaction, secret)
					       ? transaction_await_secret(transaction, secret)
					       : VERDICT_PASS;
		if (verdict != VERDICT_PASS)
			return verdict;
	}

	for (struct secret *secret = secrets->items; secret < end; secret++) {
		if (!secrets_apply(secrets, secret, &transaction->route->target) ||
		    !swap(transaction, &transaction->request.fields, &transaction->target,
			  secret->placeholder, secret->value))
			continue;
		strings_add_new(&transaction->pool, &transaction->entry.secrets, secret->variable);
		if (secret->has_source || !state->carried)
			*state = (struct state){ secret, secret->version };
		transaction->may_retry |= secret->has_source;
	}
	return VERDICT_PASS;
}

static struct refusal explain_rejection(const struct secrets *secrets, const struct secret *secret)
{
	if (secret == secrets->login)
		return refusal_new(
			REASON_REJECTED,
			"the host rejected your login (401). To log in again: hutch login %s",
			secrets->settings->policy.network.login->name);
	if (secret_is_lent(secret->variable))
		return refusal_new(
			REASON_REJECTED,
			"the host rejected the login from your package manager's settings (401). It may be wrong or expired");
	return refusal_new(REASON_REJECTED,
			   "the host rejected the value of $%s (401). It may be wrong or expired%s",
			   secret->variable,
			   secret->has_source ? ": check what its --secret-from prints" : "");
}

static enum verdict on_response(struct transaction *transaction, void *context)
{
	const struct state *state = context;
	struct broker *broker = transaction->broker;
	struct secret *secret = state->carried;
	if (!secret || transaction->status != HTTP_UNAUTHORIZED)
		return VERDICT_PASS;
	if (secret->version != state->version)
		return transaction_retry(transaction);
	if (!transaction->is_retry && secrets_renew(&broker->secrets, secret))
		return VERDICT_WAIT;

	/* Whoever sees only a placeholder would blame that. With no path, it is said once a host.
	 */
	struct refusal warning = secret->problem[0]
					 ? refusal_new(REASON_NOT_RENEWED, "%s", secret->problem)
					 : explain_rejection(&broker->secrets, secret);
	audit_refuse(&broker->audit, &transaction->route->target, &warning);
	return VERDICT_PASS;
}

const struct filter SECRET_FILTER = { sizeof(struct state), on_request, NULL, on_response };
