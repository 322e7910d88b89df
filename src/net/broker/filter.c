#include "net/broker/filter.h"

#include <stdio.h>

#include "net/broker/broker.h"

/* Requests and responses both meet them in this order. One that deals with a credential itself
 * stands before FOREIGN_FILTER, and marks the header as secret. */
static const struct filter *const FILTERS[] = {
	&RULES_FILTER, &PUSH_FILTER,  &GIT_FILTER,     &PACKAGE_AGE_FILTER, &LENT_FILTER,
	&AWS_FILTER,   &LOGIN_FILTER, &FOREIGN_FILTER, &SECRET_FILTER,      &PLACEHOLDER_FILTER,
};
_Static_assert(COUNT_OF(FILTERS) <= FILTERS_MAX, "a transaction has a state for each filter");

static void set_length(struct pool *pool, struct message *message)
{
	fields_remove(&message->fields, "transfer-encoding");
	fields_remove(&message->fields, "content-length");
	fields_add(pool, &message->fields, "content-length",
		   pool_printf(pool, "%zu", message->body.size));
}

void message_replace_body(struct pool *pool, struct message *message, struct text *body)
{
	text_free(&message->body);
	message->body = *body;
	*body = (struct text){ 0 };
	if (fields_find(&message->fields, "content-length"))
		set_length(pool, message);
}

enum verdict transaction_answer(struct transaction *transaction, int status, const char *phrase,
				const char *content_type, const char *body)
{
	struct message *response = &transaction->response;
	text_free(&response->body);
	*response = (struct message){ .is_whole = true };
	transaction->status = status;
	transaction->phrase = phrase;
	fields_add(&transaction->pool, &response->fields, "Content-Type", content_type);
	fields_add(&transaction->pool, &response->fields, "Content-Length",
		   pool_printf(&transaction->pool, "%zu", strlen(body)));
	if (!same(transaction->method, "HEAD"))
		text_put(&response->body, body);
	return VERDICT_ANSWERED;
}

static void record(struct transaction *transaction, struct refusal *refusal)
{
	const char *path = transaction->entry.path;
	snprintf(refusal->method, sizeof(refusal->method), "%s",
		 http_is_method(transaction->method) ? transaction->method : "");
	snprintf(refusal->path, sizeof(refusal->path), "%s", path[0] == '/' ? path : "");
	audit_refuse(&transaction->broker->audit, &transaction->route->target, refusal);
}

void transaction_warn(struct transaction *transaction, struct refusal warning)
{
	record(transaction, &warning);
}

enum verdict transaction_refuse(struct transaction *transaction, struct refusal refusal)
{
	record(transaction, &refusal);
	return transaction_answer_refusal(transaction, refusal);
}

enum verdict transaction_answer_refusal(struct transaction *transaction, struct refusal refusal)
{
	AUTO_TEXT struct text body = { 0 };
	refusal_write_body(&refusal, &transaction->route->target, &body);
	transaction_answer(transaction, reason_status(refusal.reason),
			   reason_phrase(refusal.reason), "text/plain; charset=utf-8",
			   text_string(&body));
	fields_add(&transaction->pool, &transaction->response.fields, "Hutch-Refusal",
		   reason_name(refusal.reason));
	transaction->should_close = reason_ends_connection(refusal.reason);
	return VERDICT_ANSWERED;
}

static enum verdict refuse_busy(struct transaction *transaction)
{
	return transaction_refuse(transaction,
				  refusal_new(REASON_BUSY, "the broker is out of memory"));
}

static struct fields copy_fields(struct pool *pool, const struct fields *fields)
{
	struct fields copy = { 0 };
	for (size_t i = 0; i < fields->count; i++)
		fields_add(pool, &copy, fields->items[i].name, fields->items[i].value);
	return copy;
}

enum verdict transaction_retry(struct transaction *transaction)
{
	if (!transaction->may_retry || !transaction->is_sent || transaction->is_retry)
		return VERDICT_PASS;
	struct message *request = &transaction->request;
	text_free(&request->body);
	text_free(&transaction->response.body);
	*request = (struct message){ transaction->first_fields, transaction->sent, true };
	if (request->body.size > 0 || fields_find(&request->fields, "transfer-encoding"))
		set_length(&transaction->pool, request);
	fields_remove(&request->fields, "expect");

	*transaction = (struct transaction){
		transaction->pool,
		transaction->broker,
		transaction->route,
		transaction->method,
		transaction->authority,
		transaction->first_target,
		*request,
		.is_retry = true,
	};
	return VERDICT_RETRY;
}

static void begin(struct transaction *transaction)
{
	struct pool *pool = &transaction->pool;
	transaction->first_target = transaction->target;
	if (transaction->route->has_secret)
		transaction->first_fields = copy_fields(pool, &transaction->request.fields);
	transaction->entry = (struct audit_entry){
		.target = &transaction->route->target,
		.rule = route_rule(transaction->route),
		.method = transaction->method,
		.path = pool_copy(pool, transaction->target, strcspn(transaction->target, "?")),
	};
	for (size_t i = 0; i < COUNT_OF(FILTERS); i++)
		if (FILTERS[i]->state_size > 0)
			transaction->states[i] = pool_alloc(pool, FILTERS[i]->state_size);
}

/* Goes on with the filter that last held the message back. */
static enum verdict run_filters(struct transaction *transaction, struct message *message)
{
	for (; transaction->next < COUNT_OF(FILTERS); transaction->next++) {
		if (transaction->pool.failed || message->body.failed)
			return refuse_busy(transaction);
		const struct filter *filter = FILTERS[transaction->next];
		enum verdict (*judge)(struct transaction *, void *) =
			message == &transaction->request ? filter->on_request : filter->on_response;
		enum verdict verdict =
			judge ? judge(transaction, transaction->states[transaction->next])
			      : VERDICT_PASS;
		if (verdict == VERDICT_NEEDS_BODY && message->body.size > FILTER_HELD_BYTES_MAX)
			return transaction_refuse(
				transaction,
				refusal_new(
					REASON_TOO_LONG,
					"a body that must be checked whole is larger than %d MiB",
					(int)(FILTER_HELD_BYTES_MAX / MIB)));
		if (verdict != VERDICT_PASS)
			return verdict;
	}
	transaction->next = 0;
	return transaction->pool.failed || message->body.failed ? refuse_busy(transaction)
								: VERDICT_PASS;
}

static void keep_for_retry(struct transaction *transaction, struct cursor piece)
{
	text_add(&transaction->sent, (const char *)piece.at, piece.left);
	if (transaction->sent.size <= FILTER_RETRY_BYTES_MAX && !transaction->sent.failed)
		return;
	transaction->may_retry = false;
	text_free(&transaction->sent);
}

enum verdict transaction_filter_body(struct transaction *transaction, struct cursor piece,
				     bool is_last)
{
	if (transaction->is_sent || !route_is_inspected(transaction->route))
		return VERDICT_PASS;

	/* A host may act as soon as it has the stated length, whatever the framing says. */
	transaction->unsent = excess(transaction->unsent, piece.left);
	transaction->is_sent = is_last || transaction->unsent == 0;
	for (size_t i = 0; i < COUNT_OF(FILTERS); i++)
		if (FILTERS[i]->on_request_body &&
		    FILTERS[i]->on_request_body(transaction, transaction->states[i], piece,
						transaction->is_sent) != VERDICT_PASS)
			return VERDICT_ANSWERED;
	if (transaction->may_retry)
		keep_for_retry(transaction, piece);
	return VERDICT_PASS;
}

enum verdict transaction_filter_request(struct transaction *transaction)
{
	struct message *request = &transaction->request;
	if (!transaction->first_target)
		begin(transaction);
	enum verdict verdict = run_filters(transaction, request);
	if (verdict != VERDICT_PASS)
		return verdict;

	const char *length = fields_find(&request->fields, "content-length");
	transaction->unsent = length ? strtoull(length, NULL, 10) : UINT64_MAX;
	verdict = transaction_filter_body(
		transaction, cursor_over(text_string(&request->body), request->body.size),
		request->is_whole);
	if (verdict == VERDICT_PASS && route_is_inspected(transaction->route))
		audit_allow(&transaction->broker->audit, &transaction->entry);
	return verdict;
}

enum verdict transaction_filter_response(struct transaction *transaction)
{
	enum verdict verdict = run_filters(transaction, &transaction->response);
	if (verdict == VERDICT_PASS) {
		transaction->may_retry = false;
		text_free(&transaction->sent);
	}
	return verdict;
}

void transaction_free(struct transaction *transaction)
{
	pool_free(&transaction->pool);
	text_free(&transaction->request.body);
	text_free(&transaction->response.body);
	text_free(&transaction->sent);
	*transaction = (struct transaction){ 0 };
}
