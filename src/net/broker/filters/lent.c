/* Holds a registry's token that hutch lent unasked to downloads, since most can publish too. */
#include "net/rules/lent.h"

#include "net/broker/broker.h"
#include "net/broker/filter.h"
#include "net/wire/swap.h"

#define PLAIN_PATH_BYTES "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789/-._"

/* `npm install` posts to these, and they store nothing. */
static const char *const AUDITS[] = { "/-/npm/v1/security/advisories/bulk",
				      "/-/npm/v1/security/audits/quick",
				      "/-/npm/v1/security/audits" };

static bool is_download(const struct transaction *transaction)
{
	const char *target = transaction->target;
	const struct fields *fields = &transaction->request.fields;
	for (const struct field *at = fields->items; at < fields->items + fields->count; at++)
		if (field_is_like(at, "x-http-method*") || field_is_like(at, "x-method-override") ||
		    field_is_like(at, "x-original-url") || field_is_like(at, "x-rewrite-url") ||
		    field_is_like(at, "upgrade"))
			return false;
	for (size_t i = 0; i < COUNT_OF(AUDITS); i++)
		if (same(transaction->method, "POST") && ends_with(target, AUDITS[i]) &&
		    !target[strspn(target, PLAIN_PATH_BYTES)])
			return true;
	return method_only_reads(transaction->method);
}

static bool carries(const struct transaction *transaction, const struct secret *secret)
{
	const struct fields *fields = &transaction->request.fields;
	for (size_t i = 0; i < fields->count; i++)
		if (swap_finds(fields->items[i].value, secret->placeholder))
			return true;
	return strstr(transaction->target, secret->placeholder);
}

static enum verdict on_request(struct transaction *transaction, void *state)
{
	(void)state;
	const struct secrets *secrets = &transaction->broker->secrets;
	const struct target *target = &transaction->route->target;
	for (const struct secret *at = secrets->items; at < secrets->items + secrets->count; at++)
		if (secret_is_lent(at->variable) && secrets_apply(secrets, at, target) &&
		    !is_download(transaction) && carries(transaction, at))
			return transaction_refuse(
				transaction,
				refusal_new(
					REASON_CREDENTIAL,
					"the login from your settings is lent only for downloads. To give the command a token with all its powers: --secret VARIABLE@%s",
					target->host.name));
	return VERDICT_PASS;
}

const struct filter LENT_FILTER = { .on_request = on_request };
