/*
 * An AWS key is never sent: it signs. So a request that was signed with the placeholders is signed
 * again here. A signature is a credential too, and AWS's errors quote it, so replies are searched.
 */
#include "net/rules/aws.h"

#include "net/broker/broker.h"
#include "net/broker/filter.h"
#include "net/wire/sigv4.h"
#include "net/wire/swap.h"

/* So much of a success is held, to be searched. */
#define SEARCHED_BYTES_MAX (64 * KIB)

#define TOKEN_HEADER "x-amz-security-token"

enum part {
	PART_ID,
	PART_KEY,
	PART_TOKEN,
	PART_COUNT
};

static const char *const VARIABLES[] = { AWS_KEY_ID_VARIABLE, AWS_KEY_VARIABLE,
					 AWS_TOKEN_VARIABLE };

/* The errors that new values may cure. The last ones also come of parts that were half renewed. */
static const char *const STALE_CODES[] = {
	"ExpiredToken",       "RequestExpired",     "InvalidToken",          "InvalidClientTokenId",
	"InvalidAccessKeyId", "UnrecognizedClient", "SignatureDoesNotMatch", "InvalidSignature",
};

/* The services that answer with new keys. */
static const char *const ISSUERS[] = { "sts", "iam", NULL };

struct state {
	struct secret *parts[PART_COUNT]; /* NULL for one that this host doesn't have */
	unsigned versions[PART_COUNT];    /* that it was signed with */
	struct sigv4 sigv4;
	struct field *authorization;
	const char *signature; /* ours; or NULL */
	enum part renewed;     /* those before it are */
};

static enum verdict refuse_form(struct transaction *transaction, const char *why)
{
	return transaction_refuse(transaction, refusal_new(REASON_CREDENTIAL, "%s", why));
}

static bool holds(const char *value, const struct secret *part)
{
	return part && swap_finds(value, part->placeholder);
}

static struct field *find_field(struct transaction *transaction, const char *name,
				const struct secret *part)
{
	const struct fields *fields = &transaction->request.fields;
	for (struct field *at = fields->items; at < fields->items + fields->count; at++)
		if (field_is_like(at, name) && holds(at->value, part))
			return at;
	return NULL;
}

static bool belongs(const struct state *state, enum part part, const struct field *field)
{
	if (part == PART_TOKEN)
		return state->authorization && field_is_like(field, TOKEN_HEADER);
	return part == PART_ID && field == state->authorization;
}

/* Anywhere else, a later filter would swap a part in, and the host could store or repeat it. */
static enum verdict check_places(struct transaction *transaction, const struct state *state)
{
	if (holds(transaction->target, state->parts[PART_ID]))
		return refuse_form(
			transaction,
			"its URL is presigned with a placeholder, and only an Authorization header is signed again. Make the request with an AWS client");

	const struct fields *fields = &transaction->request.fields;
	for (enum part part = 0; part < PART_COUNT; part++) {
		bool is_misplaced = holds(transaction->target, state->parts[part]);
		for (const struct field *at = fields->items; at < fields->items + fields->count;
		     at++)
			is_misplaced |=
				holds(at->value, state->parts[part]) && !belongs(state, part, at);
		if (is_misplaced)
			return transaction_refuse(
				transaction,
				refusal_new(
					REASON_CREDENTIAL,
					"its head has the placeholder of $%s, which serves only to sign a request with SigV4, as $" AWS_KEY_ID_VARIABLE
					" and $" AWS_KEY_VARIABLE,
					VARIABLES[part]));
	}
	return VERDICT_PASS;
}

static enum verdict check_signature(struct transaction *transaction, struct state *state)
{
	const struct fields *fields = &transaction->request.fields;
	const char *value = state->authorization->value;
	if (!transaction->route->is_verified)
		return refuse_form(transaction, "a request to AWS is signed again only over HTTPS");
	if (after_prefix(value, "AWS4-ECDSA"))
		return refuse_form(
			transaction,
			"it is signed with SigV4a, and only SigV4 is signed again. Use an endpoint in one region");
	if (!sigv4_read(&transaction->pool, value, &state->sigv4) ||
	    !same(state->sigv4.key_id, state->parts[PART_ID]->placeholder) ||
	    !fields_find(fields, "x-amz-date"))
		return refuse_form(transaction,
				   "only SigV4 (" SIGV4_ALGORITHM
				   ") with a signed Host and an X-Amz-Date is signed again");
	if (after_prefix(fields_find(fields, "x-amz-content-sha256") ?: "", "STREAMING-AWS4"))
		return refuse_form(
			transaction,
			"each chunk of its body is signed, and those are not signed again. Turn off the client's payload signing or chunked encoding");
	return VERDICT_PASS;
}

static void sign(struct transaction *transaction, struct state *state, const char *payload_hash)
{
	struct pool *pool = &transaction->pool;
	struct secret **parts = state->parts;
	struct field *token = find_field(transaction, TOKEN_HEADER, parts[PART_TOKEN]);
	if (token && parts[PART_TOKEN])
		*token = (struct field){ token->name, pool_string(pool, parts[PART_TOKEN]->value),
					 true };
	state->sigv4.key_id = parts[PART_ID]->value;
	const struct fields *fields = &transaction->request.fields;
	struct sigv4_request request = { transaction->method,
					 transaction->target,
					 transaction->authority,
					 fields,
					 fields_find(fields, "x-amz-date"),
					 payload_hash };
	const char *value = sigv4_sign(pool, &state->sigv4, &request, parts[PART_KEY]->value);
	*state->authorization = (struct field){ state->authorization->name, value, true };
	state->signature = value + excess(strlen(value), SIGV4_HEX_BYTES);

	for (enum part part = 0; part < PART_COUNT; part++) {
		if (!parts[part])
			continue;
		strings_add_new(pool, &transaction->entry.secrets, VARIABLES[part]);
		state->versions[part] = parts[part]->version;
		transaction->may_retry |= parts[part]->has_source;
	}

	/* That is a file, which S3 stores and takes no credential from. */
	transaction->has_vetted_body |=
		sigv4_is_for_s3(&state->sigv4) && same(transaction->method, "PUT");
}

static bool find_parts(struct transaction *transaction, struct state *state)
{
	struct secrets *secrets = &transaction->broker->secrets;
	for (enum part part = 0; transaction->route->has_secret && part < PART_COUNT; part++) {
		struct secret *secret = secrets_find(secrets, VARIABLES[part]);
		if (secret && secrets_apply(secrets, secret, &transaction->route->target))
			state->parts[part] = secret;
	}
	return state->parts[PART_KEY];
}

static enum verdict on_request(struct transaction *transaction, void *context)
{
	struct state *state = context;
	if (!find_parts(transaction, state))
		return VERDICT_PASS;

	/* The headers may move while the request is held. */
	state->authorization = find_field(transaction, "authorization", state->parts[PART_ID]);
	bool is_checked = state->sigv4.key_id;
	enum verdict verdict = is_checked ? VERDICT_PASS : check_places(transaction, state);
	if (verdict != VERDICT_PASS || !state->authorization || !state->parts[PART_ID])
		return verdict;
	if (!is_checked)
		verdict = check_signature(transaction, state);
	const struct message *request = &transaction->request;
	const char *hash = fields_find(&request->fields, "x-amz-content-sha256");
	if (verdict == VERDICT_PASS && !hash && !request->is_whole)
		return VERDICT_NEEDS_BODY;
	for (enum part part = 0; verdict == VERDICT_PASS && part < PART_COUNT; part++)
		if (state->parts[part])
			verdict = transaction_await_secret(transaction, state->parts[part]);
	if (verdict == VERDICT_PASS)
		sign(transaction, state,
		     hash ?: sigv4_hash(&transaction->pool, &request->body).text);
	return verdict;
}

static bool says_stale(const struct transaction *transaction)
{
	const struct message *response = &transaction->response;
	if (transaction->status < 400 || transaction->status > 403)
		return false;
	const char *type = fields_find(&response->fields, "x-amzn-errortype") ?: "";
	for (size_t i = 0; i < COUNT_OF(STALE_CODES); i++)
		if (strstr(type, STALE_CODES[i]) ||
		    strstr(text_string(&response->body), STALE_CODES[i]))
			return true;

	/* With no body, this is all that S3 says of an expired token. */
	return transaction->status == 400 && same(transaction->method, "HEAD");
}

/* The parts belong together, so all are renewed before the request is sent again. */
static enum verdict renew(struct transaction *transaction, struct state *state)
{
	for (; state->renewed < PART_COUNT; state->renewed++)
		if (state->parts[state->renewed] &&
		    secrets_renew(&transaction->broker->secrets, state->parts[state->renewed]))
			return VERDICT_WAIT;

	bool is_new = false;
	for (enum part part = 0; part < PART_COUNT; part++) {
		const struct secret *secret = state->parts[part];
		is_new |= secret && secret->version != state->versions[part];
		if (secret && secret->problem[0])
			transaction_warn(transaction,
					 refusal_new(REASON_NOT_RENEWED, "%s", secret->problem));
	}
	return is_new ? transaction_retry(transaction) : VERDICT_PASS;
}

/* Overwrites what follows each `start`, up to a byte of `ends`; with NULL, `start` itself. */
static void blank(struct cursor bytes, const char *start, const char *ends)
{
	size_t size = strlen(start);
	for (char *at;
	     size > 0 && bytes.left > 0 && (at = memmem(bytes.at, bytes.left, start, size));) {
		cursor_take(&bytes, (size_t)(at - (const char *)bytes.at) + size);
		if (!ends)
			memset(at, '*', size);
		for (at += size; ends && bytes.left > 0 && !strchr(ends, *at); cursor_next(&bytes))
			*at++ = '*';
	}
}

static void blank_response(struct transaction *transaction, const char *signature)
{
	struct message *response = &transaction->response;
	for (size_t i = 0; i < response->fields.count; i++) {
		struct field *field = &response->fields.items[i];
		field->value = pool_string(&transaction->pool, field->value);
		blank(cursor_over(field->value, strlen(field->value)), signature, NULL);
	}
	struct cursor body = cursor_over(text_string(&response->body), response->body.size);
	blank(body, signature, NULL);
	if (transaction->status < 300)
		return;

	/* The signed text holds the session token. It comes back escaped, and from S3 in hex. */
	blank(body, TOKEN_HEADER ":", "\n\"<");
	blank(body, "<CanonicalRequestBytes>", "<");
	blank(body, "<StringToSignBytes>", "<");
}

/* A customer's own service may. S3's successes don't, and events must not be delayed. */
static bool may_quote(const struct state *state, const struct message *response)
{
	const char *type = fields_find(&response->fields, "content-type") ?: "";
	return !sigv4_is_for_s3(&state->sigv4) && response->body.size < SEARCHED_BYTES_MAX &&
	       !strcasestr(type, "eventstream") && !strcasestr(type, "event-stream") &&
	       !strcasestr(type, "ndjson") && !strcasestr(type, "grpc");
}

static enum verdict on_response(struct transaction *transaction, void *context)
{
	struct state *state = context;
	if (!state->signature)
		return VERDICT_PASS;
	const struct message *response = &transaction->response;
	bool is_issuer = listed(ISSUERS, state->sigv4.service);
	if (!response->is_whole &&
	    (transaction->status >= 300 || is_issuer || may_quote(state, response)))
		return VERDICT_NEEDS_BODY;

	const struct host *host = &transaction->route->target.host;
	const char *body = text_string(&response->body);
	if (is_issuer && transaction->status < 300 &&
	    (strstr(body, "<SecretAccessKey>") || strstr(body, "\"SecretAccessKey\"")) &&
	    !network_takes_any_credential(&transaction->broker->settings.policy.network, host))
		return transaction_refuse(
			transaction,
			refusal_new(
				REASON_CREDENTIAL,
				"the reply has a new AWS key, which stays outside. To let the command have such keys: --any-credential %s",
				host->name));
	if (!transaction->is_retry && says_stale(transaction)) {
		enum verdict verdict = renew(transaction, state);
		if (verdict != VERDICT_PASS)
			return verdict;
	}
	blank_response(transaction, state->signature);
	return VERDICT_PASS;
}

const struct filter AWS_FILTER = { sizeof(struct state), on_request, NULL, on_response };
