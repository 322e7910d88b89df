/*
 * Holds a forge to the rules of --push. A push is read up to its pack before any of it is sent. Of
 * other requests, only those pass that are known to leave refs alone.
 */
#include <strings.h>

#include "base/json.h"
#include "net/broker/broker.h"
#include "net/broker/filter.h"
#include "net/rules/forge.h"
#include "net/wire/graphql.h"
#include "net/wire/receive_pack.h"

#define HTTP_OK 200
#define REFUSALS_LOGGED_MAX 8 /* of one push */

/* What can stand between single quotes in a flag that the user may paste into a shell. */
#define PLAIN_BYTES "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789/-._%+"
#define QUOTED_BYTES_MAX 160

struct state {
	struct forge_request request;
	struct push_rules rules; /* for its repository */
	struct receive_pack push;
	const char *report; /* for git, once the push has been refused */
};

static const char *quotable(const char *text, const char *stand_in)
{
	return text[strspn(text, PLAIN_BYTES)] || strlen(text) > QUOTED_BYTES_MAX ? stand_in : text;
}

static const char *repository_as_rule(struct transaction *transaction, const struct state *state)
{
	const char *path = quotable(state->request.repository, "/OWNER/REPO");
	int size = (int)(strlen(path) - (ends_with(path, ".git") ? strlen(".git") : 0));
	return pool_printf(&transaction->pool, "%s%.*s", transaction->route->target.host.name, size,
			   path);
}

static enum verdict refuse_unreadable(struct transaction *transaction, const char *problem)
{
	return transaction_refuse(
		transaction, refusal_new(REASON_PUSH, "--push can't check it, since %s", problem));
}

/* A forge's clients show an error only in the form that its API gives one. */
static enum verdict refuse_call(struct transaction *transaction, const char *what)
{
	struct refusal refusal = refusal_new(
		REASON_PUSH,
		"%.100s might change a branch. With --push, a forge takes only git's requests, reads, "
		"and work on pull requests and issues short of a merge",
		what);
	transaction_refuse(transaction, refusal);
	json_t *error = json_pack("{ss+}", "message", "hutch: ", refusal.text);
	char *body = json_dumps(error, 0);
	transaction_answer(transaction, transaction->status, transaction->phrase,
			   "application/json", body ?: "{}");
	fields_add(&transaction->pool, &transaction->response.fields, "Hutch-Refusal",
		   reason_name(REASON_PUSH));
	free(body);
	json_decref(error);
	return VERDICT_ANSWERED;
}

/* With another type, a server could find a form in the body that we have read as something else. */
static const char *check_body_type(const struct fields *fields, const char *expected)
{
	size_t count = 0;
	for (const struct field *at = fields->items; at < fields->items + fields->count; at++)
		count += field_is_like(at, "content-type");
	const char *rest = after_prefix(fields_find(fields, "content-type") ?: "", expected);
	if (count != 1 || !rest ||
	    (rest[0] && strcasecmp(rest + strspn(rest, "; "), "charset=utf-8") != 0))
		return "its Content-Type is not the usual one";
	return NULL;
}

static bool is_encoded(const struct fields *fields)
{
	for (const struct field *at = fields->items; at < fields->items + fields->count; at++)
		if (field_is_like(at, "content-encoding"))
			return true;
	return false;
}

static enum verdict check_head(struct transaction *transaction, struct state *state,
			       const struct push_rules *rules)
{
	const struct target *target = &transaction->route->target;
	const struct fields *fields = &transaction->request.fields;
	struct forge_request request = state->request = forge_classify(
		&transaction->pool, target->host.name, transaction->method, transaction->target);
	if (request.action == FORGE_UNKNOWN || fields_find(fields, "upgrade"))
		return refuse_call(transaction, "this request");

	const char *problem =
		request.content_type ? check_body_type(fields, request.content_type) : NULL;
	if (problem)
		return refuse_unreadable(transaction, problem);
	if ((request.action == FORGE_PUSH || request.action == FORGE_GRAPHQL) && is_encoded(fields))
		return refuse_unreadable(transaction, "its body is compressed");
	if (request.action != FORGE_PUSH && request.action != FORGE_PUSH_HELP)
		return VERDICT_PASS;

	state->rules = push_rules_for(&transaction->pool, rules, target, request.repository);
	if (state->rules.count > 0)
		return VERDICT_PASS;
	return transaction_refuse(
		transaction,
		refusal_new(REASON_PUSH, "no --push names this repository. To allow it: --push %s",
			    repository_as_rule(transaction, state)));
}

static enum verdict check_graphql(struct transaction *transaction)
{
	const struct message *request = &transaction->request;
	if (!request->is_whole && request->body.size <= GRAPHQL_BYTES_MAX)
		return VERDICT_NEEDS_BODY;
	struct strings names = { 0 };
	const char *problem = graphql_find_mutations(
		&transaction->pool, cursor_over(text_string(&request->body), request->body.size),
		&names);
	if (problem)
		return refuse_unreadable(transaction, problem);
	for (size_t i = 0; i < names.count; i++)
		if (!forge_mutation_is_harmless(names.items[i]))
			return refuse_call(transaction, names.items[i]);
	return VERDICT_PASS;
}

/* Returns why it is refused, or NULL. */
static const char *judge_update(struct transaction *transaction, const struct state *state,
				const struct ref_update *update)
{
	if (push_rules_allow(&state->rules, update->ref, update->deletes))
		return NULL;
	const char *name = quotable(push_ref_as_typed(update->ref), "BRANCH");
	return pool_printf(&transaction->pool, "no --push %s %s. To allow it: --push '%s:%s%s'",
			   update->deletes ? "allows deleting" : "names", name,
			   repository_as_rule(transaction, state), name,
			   update->deletes ? ":delete" : "");
}

static const char *judge_options(struct pool *pool, const struct strings *options)
{
	for (size_t i = 0; i < options->count; i++) {
		const char *option = options->items[i];
		if (!forge_push_option_is_harmless(option))
			return pool_printf(
				pool, "with --push, the push option %s is refused",
				quotable(pool_copy(pool, option, strcspn(option, "=")), "given"));
	}
	return NULL;
}

/* The pack belongs to all of the updates, so they pass or fail together. */
static enum verdict judge_push(struct transaction *transaction, struct state *state)
{
	struct pool *pool = &transaction->pool;
	const struct receive_pack *push = &state->push;
	const char *for_all = judge_options(pool, &push->options);
	struct strings reasons = { 0 }, logged = { 0 };
	for (size_t i = 0; i < push->count; i++) {
		const char *reason = for_all ?: judge_update(transaction, state, &push->updates[i]);
		if (reason && logged.count < REFUSALS_LOGGED_MAX)
			strings_add_new(pool, &logged, reason);
		strings_add(pool, &reasons,
			    pool_printf(pool, "hutch: %s", reason ?: "another ref was refused"));
	}
	if (logged.count == 0 || pool->failed)
		return VERDICT_PASS; /* the caller refuses if memory has run out */
	if (!push->wants_report)
		return transaction_refuse(transaction,
					  refusal_new(REASON_PUSH, "%s", logged.items[0]));

	for (size_t i = 0; i < logged.count; i++)
		transaction_warn(transaction, refusal_new(REASON_PUSH, "%s", logged.items[i]));
	AUTO_TEXT struct text report = { 0 };
	receive_pack_write_refusal(push, reasons.items, &report);
	state->report = pool_text(pool, &report);
	return VERDICT_NEEDS_BODY;
}

static enum verdict read_push(struct transaction *transaction, struct state *state)
{
	const struct message *request = &transaction->request;
	receive_pack_read(&transaction->pool, &state->push,
			  cursor_over(text_string(&request->body), request->body.size));
	if (state->push.status == RECEIVE_PACK_WHOLE)
		return judge_push(transaction, state);
	if (state->push.status == RECEIVE_PACK_OVERSIZED)
		return refuse_unreadable(transaction, "its list of refs is larger than 4 MiB");
	if (state->push.status == RECEIVE_PACK_MALFORMED || request->is_whole)
		return refuse_unreadable(transaction, "its list of refs is malformed");
	return VERDICT_NEEDS_BODY;
}

static enum verdict check_push(struct transaction *transaction, struct state *state)
{
	enum verdict verdict = state->report ? VERDICT_NEEDS_BODY : read_push(transaction, state);
	if (!state->report)
		return verdict;

	/* Git hears an answer only after it has sent its pack. */
	text_free(&transaction->request.body);
	if (!transaction->request.is_whole)
		return VERDICT_NEEDS_BODY;
	return transaction_answer(transaction, HTTP_OK, "OK",
				  "application/x-git-receive-pack-result", state->report);
}

static enum verdict on_request(struct transaction *transaction, void *context)
{
	struct state *state = context;
	const struct push_rules *rules = &transaction->broker->settings.policy.network.pushes;
	if (!push_rules_hold(rules, transaction->route->target.host.name))
		return VERDICT_PASS;
	if (state->request.action == FORGE_UNKNOWN &&
	    check_head(transaction, state, rules) != VERDICT_PASS)
		return VERDICT_ANSWERED;
	if (state->request.action == FORGE_GRAPHQL)
		return check_graphql(transaction);
	return state->request.action == FORGE_PUSH ? check_push(transaction, state) : VERDICT_PASS;
}

const struct filter PUSH_FILTER = { sizeof(struct state), on_request };
