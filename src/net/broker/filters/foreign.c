/*
 * A host that has a secret takes no other credential. Otherwise a command could send the project to
 * an account of its own there. A body is checked as it streams, and broken off before its end.
 */
#include "net/broker/broker.h"
#include "net/broker/filter.h"
#include "net/wire/credentials.h"

struct state {
	struct strings placeholders;
	struct parameters *readers[3]; /* of the body, for each syntax that it may have */
	size_t reader_count;
};

static bool is_guarded(const struct transaction *transaction)
{
	return transaction->route->has_secret &&
	       !network_takes_any_credential(&transaction->broker->settings.policy.network,
					     &transaction->route->target.host);
}

/* The name has only letters, digits and a header's punctuation. */
static enum verdict refuse_foreign(struct transaction *transaction, const char *name,
				   const char *place)
{
	return transaction_refuse(
		transaction,
		refusal_new(REASON_CREDENTIAL,
			    "its %s has a credential (%.48s) other than this host's secret. To "
			    "let the command use any account there: --any-credential %s",
			    place, name, transaction->route->target.host.name));
}

static bool finds_foreign(struct parameters *reader, const struct state *state, struct cursor bytes,
			  bool is_last)
{
	while (parameters_next(reader, &bytes, is_last))
		if (credential_is_foreign_parameter(reader, &state->placeholders))
			return true;
	return false;
}

static void add_reader(struct pool *pool, struct state *state, enum syntax syntax)
{
	struct parameters *reader = pool_alloc(pool, sizeof(*reader));
	if (!reader)
		return;
	reader->syntax = syntax;
	state->readers[state->reader_count++] = reader;
}

/* Many servers read JSON whatever the type says, and some take a POST with no type for a form. */
static void choose_readers(struct transaction *transaction, struct state *state)
{
	const struct fields *fields = &transaction->request.fields;
	bool is_form = !(fields_find(fields, "content-type") ?: "")[0] &&
		       same(transaction->method, "POST");
	bool is_multipart = false;
	for (const struct field *at = fields->items; at < fields->items + fields->count; at++) {
		if (!field_is_like(at, "content-type"))
			continue;
		is_form |= strcasestr(at->value, "urlencoded") != NULL;
		is_multipart |= strcasestr(at->value, "multipart") != NULL;
	}
	add_reader(&transaction->pool, state, SYNTAX_JSON);
	if (is_form)
		add_reader(&transaction->pool, state, SYNTAX_FORM);
	if (is_multipart)
		add_reader(&transaction->pool, state, SYNTAX_MULTIPART);
}

static enum verdict on_request(struct transaction *transaction, void *context)
{
	struct state *state = context;
	if (!is_guarded(transaction))
		return VERDICT_PASS;
	const struct secrets *secrets = &transaction->broker->secrets;
	for (size_t i = 0; i < secrets->count; i++)
		strings_add(&transaction->pool, &state->placeholders,
			    secrets->items[i].placeholder);

	const struct fields *fields = &transaction->request.fields;
	for (const struct field *at = fields->items; at < fields->items + fields->count; at++)
		if (!at->is_secret && credential_is_foreign_field(at, &state->placeholders))
			return refuse_foreign(transaction, at->name, "head");

	struct parameters reader = { SYNTAX_QUERY };
	const char *query = transaction->target + strcspn(transaction->target, "?");
	if (finds_foreign(&reader, state, cursor_over(query, strlen(query)), true))
		return refuse_foreign(transaction, reader.found.name.text, "URL");
	if (!transaction->has_vetted_body)
		choose_readers(transaction, state);
	return VERDICT_PASS;
}

static enum verdict on_request_body(struct transaction *transaction, void *context,
				    struct cursor piece, bool is_last)
{
	struct state *state = context;
	for (size_t i = 0; i < state->reader_count; i++)
		if (finds_foreign(state->readers[i], state, piece, is_last))
			return refuse_foreign(transaction, state->readers[i]->found.name.text,
					      "body");
	return VERDICT_PASS;
}

/* A cookie may be a credential: the user's must not enter, and a stranger's can't be told from it.
 */
static enum verdict on_response(struct transaction *transaction, void *state)
{
	(void)state;
	if (is_guarded(transaction))
		fields_remove(&transaction->response.fields, "set-cookie*");
	return VERDICT_PASS;
}

const struct filter FOREIGN_FILTER = { sizeof(struct state), on_request, on_request_body,
				       on_response };
