/*
 * --min-package-age. An index is fetched in the form that has times, and held until it is whole.
 * Meanwhile it stays compressed, so only one at a time is ever open in memory.
 *
 * A file is judged by the head of its response, before any of its bytes pass: by the time that an
 * index gave for it, or else by Last-Modified, which both registries take from their object stores.
 */
#include <strings.h>

#include "base/clock.h"
#include "base/units.h"
#include "net/broker/broker.h"
#include "net/broker/filter.h"
#include "net/wire/gzip.h"

#define HTTP_OK 200
#define HTTP_NO_CONTENT 204
#define HTTP_REDIRECTION 300
#define HTTP_CLIENT_ERROR 400
#define HTTP_NOT_FOUND 404

#define ADVICE "To take it now, lower --min-package-age or make it none"

struct state {
	struct package_request request;
	bool is_checked;
	bool takes_gzip;
	bool will_write; /* npm is going to send the index back, with a change */
};

static const struct network_policy *network_of(const struct transaction *transaction)
{
	return &transaction->broker->settings.policy.network;
}

static uint64_t cutoff_s(const struct transaction *transaction)
{
	uint64_t now_ms = (uint64_t)clock_real_ns() / 1000000;
	return excess(now_ms, network_of(transaction)->min_package_age_ms) / 1000;
}

static enum verdict refuse_young(struct transaction *transaction, const char *subject,
				 uint64_t time_s)
{
	uint64_t age_ms = network_of(transaction)->min_package_age_ms;
	time_t due = (time_t)(time_s + age_ms / 1000 + 59);
	struct tm parts;
	char date[64];
	if (time_s == TIME_UNKNOWN || !gmtime_r(&due, &parts) ||
	    strftime(date, sizeof(date), "%F %R UTC", &parts) == 0)
		return transaction_refuse(
			transaction,
			refusal_new(REASON_TOO_YOUNG,
				    "the registry doesn't say how old it is. To take it anyway: "
				    "--min-package-age none"));
	return transaction_refuse(transaction,
				  refusal_new(REASON_TOO_YOUNG,
					      "%s younger than %s, until %s. " ADVICE, subject,
					      units_format(UNIT_MILLISECONDS, age_ms).text, date));
}

static void set_field(struct pool *pool, struct fields *fields, const char *name, const char *value)
{
	fields_remove(fields, name);
	fields_add(pool, fields, name, value);
}

static void ask_for_times(struct transaction *transaction, struct state *state)
{
	struct pool *pool = &transaction->pool;
	struct fields *fields = &transaction->request.fields;
	enum package_resource resource = state->request.resource;
	const char *query = transaction->target + strcspn(transaction->target, "?");

	/* Where there is a secret, the client's own wish has been overwritten. */
	state->takes_gzip = package_request_takes_gzip(
		transaction->route->has_secret ? &transaction->first_fields : fields);
	fields_remove(fields, "range");
	set_field(pool, fields, "accept-encoding", "gzip");
	set_field(pool, fields, "accept",
		  resource == PACKAGE_PYPI_JSON || resource == PACKAGE_PYPI_HTML
			  ? PYPI_JSON_TYPE
			  : "application/json");
	if (!package_is_npm_index(resource))
		return;

	AUTO_TEXT struct text name = { 0 };
	text_put_replacing(&name, state->request.name, "/", "%2f", 1);
	state->will_write = strstr(query, "write=true") != NULL;
	transaction->target = pool_printf(pool, "/%s%s", pool_text(pool, &name), query);
}

static enum verdict on_request(struct transaction *transaction, void *context)
{
	struct state *state = context;
	enum registry registry =
		registry_to_check(network_of(transaction), &transaction->route->target.host);
	if (registry == REGISTRY_NONE)
		return VERDICT_PASS;
	struct urlpath path;
	if (!urlpath_read(&transaction->pool, transaction->target,
			  strcspn(transaction->target, "?"), &path))
		return refuse_young(transaction, "it is", TIME_UNKNOWN);
	state->is_checked = true;
	state->request = package_request_read(&transaction->pool, registry, transaction->method,
					      path.cut, &transaction->request.fields);

	/* "Not modified" would vouch for what the client got without this rule. */
	if (state->request.resource != PACKAGE_OTHER)
		fields_remove(&transaction->request.fields, "if-*");
	if (package_is_index(state->request.resource))
		ask_for_times(transaction, state);
	return VERDICT_PASS;
}

/* Whether the request that follows will come here too. */
static bool redirects_to_registry(const struct transaction *transaction)
{
	const char *location = fields_find(&transaction->response.fields, "location") ?: "";
	const char *authority = after_prefix(location, "https://");
	struct target target;
	if (!authority)
		return location[0] == '/' && !strchr("/\\", location[1]);
	return target_parse(authority, strcspn(authority, "/"), &target) &&
	       registry_to_check(network_of(transaction), &target.host) != REGISTRY_NONE;
}

static bool is_page(const struct transaction *transaction)
{
	const struct fields *fields = &transaction->response.fields;
	const char *type = fields_find(fields, "content-type") ?: "";
	return transaction->status >= HTTP_REDIRECTION || transaction->status == HTTP_NO_CONTENT ||
	       same(fields_find(fields, "content-length") ?: "", "0") || strstr(type, "json") ||
	       strstr(type, "xml") || after_prefix(type, "text/") || after_prefix(type, "image/");
}

static enum verdict judge_file(struct transaction *transaction, const struct state *state)
{
	bool is_redirect = transaction->status >= HTTP_REDIRECTION;
	if (transaction->status >= HTTP_CLIENT_ERROR ||
	    (is_redirect && redirects_to_registry(transaction)) ||
	    (state->request.resource == PACKAGE_OTHER && is_page(transaction)))
		return VERDICT_PASS;
	uint64_t time_s = ages_recall(&transaction->broker->ages, state->request.name);
	if (time_s == TIME_UNKNOWN && !is_redirect)
		time_s = time_from_http(fields_find(&transaction->response.fields, "last-modified")
						?: "");
	return time_s <= cutoff_s(transaction) ? VERDICT_PASS
					       : refuse_young(transaction, "it is", time_s);
}

static enum verdict refuse_unreadable(struct transaction *transaction, const char *problem)
{
	return transaction_refuse(
		transaction, refusal_new(REASON_UNREACHABLE,
					 "--min-package-age can't read its index: %s", problem));
}

static void remember_file(void *ages, const char *name, uint64_t time_s)
{
	ages_remember(ages, name, time_s);
}

/* Puts what the client may see in the place of `document`, and says whether that differs. */
static enum verdict filter_index(struct transaction *transaction, const struct state *state,
				 struct text *document, bool *is_changed)
{
	AUTO_POOL struct pool pool = { 0 };
	struct broker *broker = transaction->broker;
	enum package_resource resource = state->request.resource;
	struct package_index index = { &pool, &state->request, cutoff_s(transaction), remember_file,
				       &broker->ages };
	enum index_status status =
		(package_is_npm_index(resource) ? npm_index_filter : pypi_index_filter)(
			&index, cursor_over(text_string(document), document->size));
	if (status == INDEX_WRITTEN && !state->will_write)
		ages_record(&broker->ages, &broker->audit, &transaction->route->target, &index);
	text_free(document);
	*document = index.out;
	document->failed |= pool.failed;
	*is_changed = index.held.count > 0 || resource == PACKAGE_NPM_VERSION ||
		      resource == PACKAGE_NPM_TAGS || resource == PACKAGE_PYPI_HTML;

	if (document->failed)
		return VERDICT_PASS;
	if (status == INDEX_MALFORMED)
		return refuse_unreadable(transaction,
					 "it is not the JSON that this registry serves");
	if (status == INDEX_NOT_FOUND)
		return transaction_answer(transaction, HTTP_NOT_FOUND, "Not Found",
					  "application/json", "\"version not found\"");
	if (status == INDEX_TOO_YOUNG)
		return refuse_young(transaction,
				    resource == PACKAGE_NPM_VERSION ? "it is"
								    : "all that it lists is",
				    index.wanted_s);

	/* The registry would take the missing versions for ones to unpublish. */
	if (state->will_write && index.held.count > 0)
		return refuse_young(transaction, "it is to be changed, and has a version",
				    index.wanted_s);
	return VERDICT_PASS;
}

/* A secret can't be found once it is compressed, so it is redacted here. */
static void put_body(struct transaction *transaction, bool as_gzip, struct text *document)
{
	struct message *response = &transaction->response;
	fields_remove(&response->fields, "content-encoding");
	if (as_gzip && transaction->route->has_secret) {
		struct text redacted = { .failed = document->failed };
		redact_whole(&transaction->broker->secrets.needles,
			     cursor_over(text_string(document), document->size), &redacted);
		text_free(document);
		*document = redacted;
	}
	AUTO_TEXT struct text encoded = { .failed = document->failed };
	if (as_gzip) {
		gzip_encode(cursor_over(text_string(document), document->size), &encoded);
		fields_add(&transaction->pool, &response->fields, "content-encoding", "gzip");
	}
	message_replace_body(&transaction->pool, response, as_gzip ? &encoded : document);
}

/* What is left out depends on the time, so a cache must ask for all of it again. */
static void describe_index(struct transaction *transaction, const struct state *state)
{
	static const char *const STALE[] = { "etag", "last-modified", "expires", "accept-ranges" };
	struct fields *fields = &transaction->response.fields;
	for (size_t i = 0; i < COUNT_OF(STALE); i++)
		fields_remove(fields, STALE[i]);
	set_field(&transaction->pool, fields, "cache-control", "no-cache");
	if (state->request.resource == PACKAGE_PYPI_HTML && transaction->status == HTTP_OK)
		set_field(&transaction->pool, fields, "content-type", "text/html; charset=utf-8");
}

static int open_body(const struct message *response, bool is_gzip, struct text *document)
{
	struct cursor body = cursor_over(text_string(&response->body), response->body.size);
	if (is_gzip)
		return gzip_decode(body, FILTER_HELD_BYTES_MAX, document);
	span_put(body, document);
	return 0;
}

static enum verdict judge_index(struct transaction *transaction, const struct state *state)
{
	struct message *response = &transaction->response;
	if (!response->is_whole)
		return VERDICT_NEEDS_BODY;
	describe_index(transaction, state);
	if (response->body.size == 0)
		return VERDICT_PASS;

	const char *coding = fields_find(&response->fields, "content-encoding") ?: "identity";
	bool is_gzip = strcasecmp(coding, "identity") != 0, is_changed = false;
	AUTO_TEXT struct text document = { 0 };
	int status = open_body(response, is_gzip, &document);
	if (status < 0 && !document.failed)
		return refuse_unreadable(transaction, status == -EFBIG ? "it is larger than 128 MiB"
								       : "it is not whole gzip");
	if (transaction->status < HTTP_REDIRECTION && !document.failed &&
	    filter_index(transaction, state, &document, &is_changed) != VERDICT_PASS)
		return VERDICT_ANSWERED;
	if (is_changed || document.failed ||
	    (is_gzip && (!state->takes_gzip || transaction->route->has_secret)))
		put_body(transaction, state->takes_gzip, &document);
	return VERDICT_PASS;
}

static enum verdict on_response(struct transaction *transaction, void *context)
{
	const struct state *state = context;
	if (!state->is_checked)
		return VERDICT_PASS;
	return package_is_index(state->request.resource) ? judge_index(transaction, state)
							 : judge_file(transaction, state);
}

const struct filter PACKAGE_AGE_FILTER = { sizeof(struct state), on_request, NULL, on_response };
