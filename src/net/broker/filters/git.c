/* Lets git and git LFS log in to a host that takes no credential but its secret. */
#include "base/base64.h"
#include "net/broker/broker.h"
#include "net/broker/filter.h"
#include "net/wire/lfs.h"

#define HTTP_OK 200

struct state {
	const char *authorization; /* before the swap; NULL if the reply is left alone */
};

static bool is_bare_user(const struct secrets *secrets, const char *authorization)
{
	AUTO_TEXT struct text pair = { 0 };
	const char *encoded = after_prefix(authorization, "Basic ");
	if (!encoded || !base64_decode(encoded, strlen(encoded), &pair) ||
	    !ends_with(text_string(&pair), ":"))
		return false;
	for (size_t i = 0; i < secrets->count; i++)
		if (strstr(pair.data, secrets->items[i].placeholder))
			return false;
	return true;
}

static enum verdict on_request(struct transaction *transaction, void *context)
{
	struct state *state = context;
	struct fields *fields = &transaction->request.fields;
	const struct broker *broker = transaction->broker;
	if (!transaction->route->has_secret ||
	    network_takes_any_credential(&broker->settings.policy.network,
					 &transaction->route->target.host))
		return VERDICT_PASS;

	/* Git tries a URL's user name by itself, and asks for the password only after a 401. That
	 * name could be a stranger's token, so the request goes without it. */
	if (after_prefix(fields_find(fields, "user-agent") ?: "", "git/") &&
	    is_bare_user(&broker->secrets, fields_find(fields, "authorization") ?: ""))
		fields_remove(fields, "authorization");
	if (same(transaction->method, "POST"))
		state->authorization = fields_find(fields, "authorization") ?: "";
	return VERDICT_PASS;
}

/*
 * An LFS server hands its client a credential for the transfers: the client's own, or a fresh one.
 * That must not enter, so the client gets back the one that it sent, with the placeholder.
 */
static enum verdict on_response(struct transaction *transaction, void *context)
{
	const struct state *state = context;
	struct message *response = &transaction->response;
	if (!state->authorization || transaction->status != HTTP_OK ||
	    !strcasestr(fields_find(&response->fields, "content-type") ?: "", "git-lfs"))
		return VERDICT_PASS;
	if (response->body.size > LFS_BATCH_BYTES_MAX)
		return transaction_refuse(
			transaction,
			refusal_new(
				REASON_TOO_LONG,
				"git LFS's reply is larger than %d MiB. Lower lfs.transfer.batchSize",
				(int)(LFS_BATCH_BYTES_MAX / MIB)));
	if (!response->is_whole)
		return VERDICT_NEEDS_BODY;

	AUTO_TEXT struct text body = { 0 };
	if (lfs_replace_authorization(
		    cursor_over(text_string(&response->body), response->body.size),
		    &transaction->route->target, state->authorization, &body))
		message_replace_body(&transaction->pool, response, &body);
	return VERDICT_PASS;
}

const struct filter GIT_FILTER = { sizeof(struct state), on_request, NULL, on_response };
