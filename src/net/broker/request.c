#include "net/broker/request.h"

#include <stdio.h>
#include <strings.h>

#include "net/wire/swap.h"

/* With these, many servers would act on another method or path than the one that was judged. */
static const char *const OVERRIDES[] = { "x-http-method*", "x-method-override", "x-original-url",
					 "x-rewrite-url" };

static bool check_authority(const struct settings *settings, const struct route *route,
			    const char *authority, struct refusal *refusal)
{
	struct target named;
	if (!target_parse(authority, strlen(authority), &named))
		*refusal =
			refusal_new(REASON_MALFORMED, "its Host header is not HOST or HOST:PORT");
	else if (!route_answers_to(route, &settings->policy.network, &named.host))
		*refusal = refusal_new(
			REASON_MISMATCH,
			"its Host header names %s. Connect to that host by its own name",
			named.host.name);
	else
		return true;
	return false;
}

static bool check_form(const struct settings *settings, const struct route *route,
		       const struct request *request, struct refusal *refusal)
{
	if (same(request->method, "CONNECT") || same(request->method, "TRACE")) {
		*refusal = refusal_new(REASON_PROTOCOL, "CONNECT and TRACE are never passed on");
		return false;
	}
	if (!http_is_method(request->method) ||
	    (request->target[0] != '/' &&
	     !(same(request->target, "*") && same(request->method, "OPTIONS")))) {
		*refusal = refusal_new(REASON_MALFORMED, "its method or its path is malformed");
		return false;
	}
	if (request->authority && !check_authority(settings, route, request->authority, refusal))
		return false;
	for (size_t i = 0; i < request->fields.count; i++)
		if (strcasecmp(request->fields.items[i].name, "host") == 0 &&
		    !check_authority(settings, route, request->fields.items[i].value, refusal))
			return false;
	return true;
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
static bool has_stray_body(const struct request *request)
{
	const char *length = fields_find(&request->fields, "content-length") ?: "0";
	return method_only_reads(request->method) &&
	       (length[strspn(length, "0")] || fields_find(&request->fields, "transfer-encoding"));
}

static bool check_path(const struct settings *settings, const struct route *route,
		       struct request *request, struct audit_entry *entry, struct refusal *refusal)
{
	const char *query = request->target + strlen(entry->path);
	const char *override = find_override(&request->fields);
	struct urlpath path;
	if (override) {
		*refusal = refusal_new(REASON_PROTOCOL,
				       "its %.40s header would get round the rules", override);
		return false;
	}
	if (has_stray_body(request)) {
		*refusal = refusal_new(REASON_PROTOCOL,
				       "where there are path rules, this method can't have a body");
		return false;
	}
	if (!urlpath_read(request->pool, entry->path, strlen(entry->path), &path)) {
		*refusal = refusal_new(REASON_PROTOCOL, "servers differ over what this path means");
		return false;
	}

	entry->path = path.exact;
	request->target = pool_printf(request->pool, "%s%s", path.exact, query);
	struct decision decision = decide_request(request->pool, &settings->policy.network,
						  &route->target, request->method, &path);
	if (decision.ruling == RULING_ALLOWED)
		entry->rule = decision.rule->text;
	else if (decision.ruling == RULING_DENIED || !route->is_approved)
		*refusal =
			refusal_for_request(&route->target, decision, request->method, path.exact);
	return decision.ruling == RULING_ALLOWED ||
	       (decision.ruling == RULING_UNCOVERED && route->is_approved);
}

static void insert_secrets(const struct settings *settings, const struct route *route,
			   struct request *request, struct audit_entry *entry)
{
	const struct network_policy *network = &settings->policy.network;
	for (size_t i = 0; i < network->secret_count; i++) {
		const struct secret_use *use = &network->secrets[i];
		for (size_t j = 0; secret_applies(use, &route->target) && j < request->fields.count;
		     j++) {
			struct field *field = &request->fields.items[j];
			const char *before = field->value;
			swap_secret(request->pool, field,
				    settings->config.lists[BROKER_PLACEHOLDER].items[i],
				    settings->config.lists[BROKER_SECRET].items[i]);
			if (field->value != before)
				strings_add_new(request->pool, &entry->secrets, use->variable);
		}
	}
}

/* A secret can't be redacted from a compressed reply. */
static void forbid_compression(struct request *request)
{
	fields_remove(&request->fields, "accept-encoding");
	fields_remove(&request->fields, "grpc-accept-encoding");
	fields_remove(&request->fields, "sec-websocket-extensions");
	fields_add(request->pool, &request->fields, "accept-encoding", "identity");
}

bool request_admit(const struct settings *settings, const struct route *route,
		   struct request *request, struct audit_entry *entry, struct refusal *refusal)
{
	*entry = (struct audit_entry){
		.target = &route->target,
		.rule = route_rule(route),
		.method = request->method,
		.path = pool_copy(request->pool, request->target, strcspn(request->target, "?")),
	};
	bool is_admitted = check_form(settings, route, request, refusal) &&
			   (!route->decision.by_request ||
			    check_path(settings, route, request, entry, refusal));
	if (is_admitted && route->has_secret)
		forbid_compression(request);
	if (is_admitted && route->is_verified)
		insert_secrets(settings, route, request, entry);
	if (request->pool->failed)
		*refusal = refusal_new(REASON_BUSY, "the broker is out of memory");
	else if (is_admitted)
		return true;

	snprintf(refusal->method, sizeof(refusal->method), "%s",
		 http_is_method(request->method) ? request->method : "");
	snprintf(refusal->path, sizeof(refusal->path), "%s",
		 entry->path[0] == '/' ? entry->path : "");
	return false;
}
