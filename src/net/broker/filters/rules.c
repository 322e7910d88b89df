/* Holds a request to the host that was connected to, and to that host's method and path rules. */
#include <strings.h>

#include "net/broker/broker.h"
#include "net/broker/filter.h"

/* With these, many servers would act on another method or path than the one that was judged. */
static const char *const OVERRIDES[] = { "x-http-method*", "x-method-override", "x-original-url",
					 "x-rewrite-url" };

static enum verdict check_authority(struct transaction *transaction, const char *authority)
{
	struct target named;
	if (!target_parse(authority, strlen(authority), &named))
		return transaction_refuse(
			transaction,
			refusal_new(REASON_MALFORMED, "its Host header is not HOST or HOST:PORT"));
	if (route_answers_to(transaction->route, &transaction->broker->settings.policy.network,
			     &named.host))
		return VERDICT_PASS;
	return transaction_refuse(
		transaction,
		refusal_new(REASON_MISMATCH,
			    "its Host header names %s. Connect to that host by its own name",
			    named.host.name));
}

static enum verdict check_form(struct transaction *transaction)
{
	const char *method = transaction->method, *target = transaction->target;
	if (same(method, "CONNECT") || same(method, "TRACE"))
		return transaction_refuse(
			transaction,
			refusal_new(REASON_PROTOCOL, "CONNECT and TRACE are never passed on"));
	if (!http_is_method(method) ||
	    (target[0] != '/' && !(same(target, "*") && same(method, "OPTIONS"))))
		return transaction_refuse(
			transaction,
			refusal_new(REASON_MALFORMED, "its method or its path is malformed"));

	const struct fields *fields = &transaction->request.fields;
	enum verdict verdict = transaction->authority
				       ? check_authority(transaction, transaction->authority)
				       : VERDICT_PASS;
	for (size_t i = 0; verdict == VERDICT_PASS && i < fields->count; i++)
		if (strcasecmp(fields->items[i].name, "host") == 0)
			verdict = check_authority(transaction, fields->items[i].value);
	return verdict;
}

static const char *find_override(const struct fields *fields)
{
	for (size_t i = 0; i < fields->count; i++)
		for (size_t j = 0; j < COUNT_OF(OVERRIDES); j++)
			if (field_is_like(&fields->items[i], OVERRIDES[j]))
				return fields->items[i].name;
	return NULL;
}

/* A server that expects no body would take it for the next request. */
static bool has_stray_body(const struct transaction *transaction)
{
	const struct fields *fields = &transaction->request.fields;
	const char *length = fields_find(fields, "content-length") ?: "0";
	return method_only_reads(transaction->method) &&
	       (length[strspn(length, "0")] || fields_find(fields, "transfer-encoding"));
}

static enum verdict refuse_body(struct transaction *transaction)
{
	return transaction_refuse(
		transaction,
		refusal_new(REASON_PROTOCOL,
			    "where there are path rules, this method can't have a body"));
}

static enum verdict check_path(struct transaction *transaction)
{
	const struct route *route = transaction->route;
	struct audit_entry *entry = &transaction->entry;
	const char *query = transaction->target + strlen(entry->path);
	const char *override = find_override(&transaction->request.fields);
	struct urlpath path;
	if (override)
		return transaction_refuse(transaction,
					  refusal_new(REASON_PROTOCOL,
						      "its %.40s header would get round the rules",
						      override));
	if (has_stray_body(transaction))
		return refuse_body(transaction);
	if (!urlpath_read(&transaction->pool, entry->path, strlen(entry->path), &path))
		return transaction_refuse(
			transaction,
			refusal_new(REASON_PROTOCOL, "servers differ over what this path means"));

	entry->path = path.exact;
	transaction->target = pool_printf(&transaction->pool, "%s%s", path.exact, query);
	struct decision decision =
		decide_request(&transaction->pool, &transaction->broker->settings.policy.network,
			       &route->target, transaction->method, &path);
	if (decision.ruling == RULING_ALLOWED)
		entry->rule = decision.rule->text;
	if (decision.ruling == RULING_ALLOWED ||
	    (decision.ruling == RULING_UNCOVERED && route->is_approved))
		return VERDICT_PASS;
	return transaction_refuse(
		transaction,
		refusal_for_request(&route->target, decision, transaction->method, path.exact));
}

/* A secret can't be redacted from a compressed reply. */
static void forbid_compression(struct pool *pool, struct fields *fields)
{
	fields_remove(fields, "accept-encoding");
	fields_remove(fields, "grpc-accept-encoding");
	fields_remove(fields, "sec-websocket-extensions");
	fields_add(pool, fields, "accept-encoding", "identity");
}

static enum verdict on_request(struct transaction *transaction, void *state)
{
	(void)state;
	enum verdict verdict = check_form(transaction);
	if (verdict == VERDICT_PASS && transaction->route->decision.by_request)
		verdict = check_path(transaction);
	if (transaction->route->has_secret)
		forbid_compression(&transaction->pool, &transaction->request.fields);
	return verdict;
}

/* In HTTP/2, no header need announce a body. */
static enum verdict on_request_body(struct transaction *transaction, void *state,
				    struct cursor piece, bool is_last)
{
	(void)state, (void)is_last;
	bool is_stray = piece.left > 0 && transaction->route->decision.by_request &&
			method_only_reads(transaction->method);
	return is_stray ? refuse_body(transaction) : VERDICT_PASS;
}

const struct filter RULES_FILTER = { .on_request = on_request, .on_request_body = on_request_body };
