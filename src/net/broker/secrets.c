#include "net/broker/secrets.h"

#include <stdio.h>

#include "base/clock.h"
#include "net/rules/decide.h"
#include "net/wire/jwt.h"

/* A command can have a host answer 401 at will, so the rest between renewals grows. */
#define REST_MIN_MS 1000
#define REST_MAX_MS 60000

#define NO_SOURCE "the process that holds the login has ended"

static bool find_needles(struct secrets *secrets)
{
	/* A redactor may be holding back as much as the longest has had. */
	struct needles needles = { .longest = secrets->needles.longest };
	struct pool pool = { 0 };
	for (size_t i = 0; i < secrets->count; i++)
		for (size_t j = 0; j < SECRET_VALUES_KEPT; j++)
			if (secrets->items[i].values[j])
				needles_add_secret(&pool, &needles, secrets->items[i].values[j]);

	/* A proxy's error page may quote the request that we signed for it. */
	const char *credentials = secrets->settings->http_proxy.credentials;
	if (credentials && strlen(credentials) >= REDACT_TELLING_BYTES)
		needles_add_secret(&pool, &needles, credentials);
	if (pool.failed) {
		pool_free(&pool);
		return false;
	}
	pool_free(&secrets->needle_pool);
	secrets->needle_pool = pool;
	secrets->needles = needles;
	return true;
}

/* A value is used only once it is redacted. */
static bool set_value(struct secrets *secrets, struct secret *secret, const char *value,
		      int64_t expires_at)
{
	if (!same(value, secret->value)) {
		char **slot = &secret->values[(secret->version + 1) % SECRET_VALUES_KEPT];
		free(*slot);
		if (!(*slot = strdup(value)) || !find_needles(secrets))
			return false;
		secret->value = *slot;
		secret->version++;
	}
	secret->expires_at = expires_at > 0 ? expires_at : jwt_expiry(value);
	secret->problem[0] = '\0';
	return true;
}

struct secret *secrets_find(struct secrets *secrets, const char *variable)
{
	for (size_t i = 0; i < secrets->count; i++)
		if (same(secrets->items[i].variable, variable))
			return &secrets->items[i];
	return NULL;
}

int secrets_load(struct secrets *secrets, const struct settings *settings, struct error *err)
{
	const struct network_policy *network = &settings->policy.network;
	const struct strings *lists = settings->config.lists;
	secrets->settings = settings;
	if (lists[BROKER_SECRET].count != network->secret_count ||
	    lists[BROKER_PLACEHOLDER].count != network->secret_count)
		return refuse(err, "the broker's configuration lacks a secret");

	bool is_loaded = find_needles(secrets);
	for (size_t i = 0; is_loaded && i < network->secret_count; i++) {
		const char *variable = network->secrets[i].variable;
		if (secrets_find(secrets, variable))
			continue;
		struct secret *secret = &secrets->items[secrets->count++];
		*secret = (struct secret){ variable, lists[BROKER_PLACEHOLDER].items[i], "",
					   .has_source = network_find_source(network, variable) };
		is_loaded = set_value(secrets, secret, lists[BROKER_SECRET].items[i], 0);
	}
	if (network->login) {
		secrets->login = &secrets->items[secrets->count++];
		*secrets->login =
			(struct secret){ network->login->secret_name, network->login->placeholder,
					 "", .has_source = true };
	}
	return is_loaded ? 0 : fail(err, -ENOMEM, "hold the secrets");
}

bool secrets_apply(const struct secrets *secrets, const struct secret *secret,
		   const struct target *target)
{
	const struct network_policy *network = &secrets->settings->policy.network;
	if (secret == secrets->login)
		return login_applies(network->login, target);
	for (size_t i = 0; i < network->secret_count; i++)
		if (same(network->secrets[i].variable, secret->variable) &&
		    secret_applies(&network->secrets[i], target))
			return true;
	return false;
}

bool secret_is_stale(const struct secret *secret)
{
	return !secret->value[0] || source_is_expiring(secret->expires_at);
}

static void give_up(struct secret *secret)
{
	secret->is_renewing = false;
	snprintf(secret->problem, sizeof(secret->problem),
		 "$%s can't be renewed, as the process that does so has ended", secret->variable);
}

bool secrets_renew(struct secrets *secrets, struct secret *secret)
{
	uint64_t idle_ms = clock_now_ms() - secret->renewed_ms;
	if (secret->is_renewing || !secret->has_source || idle_ms < secret->rest_ms)
		return secret->is_renewing;
	secret->rest_ms = idle_ms > 4 * secret->rest_ms ? REST_MIN_MS
							: min_u64(2 * secret->rest_ms, REST_MAX_MS);

	struct source_message message = { TO_SOURCE_RENEW, .renew = { "" } };
	snprintf(message.renew.variable, sizeof(message.renew.variable), "%s", secret->variable);
	secret->is_renewing = true;
	if (channel_send(secrets->source_fd, &SOURCE_PROTOCOL, &message, 0) < 0)
		give_up(secret);
	return secret->is_renewing;
}

static void fail_grant(struct secrets *secrets, const char *why)
{
	secrets->grants_answered = secrets->grants_asked;
	secrets->grant.outcome = GRANT_FAILED;
	snprintf(secrets->grant.text, sizeof(secrets->grant.text), "%s", why);
}

void secrets_ask_grant(struct secrets *secrets, const struct oauth_request *request)
{
	struct source_message message = { TO_SOURCE_GRANT, .request = *request };
	secrets->grants_asked++;
	if (channel_send(secrets->source_fd, &SOURCE_PROTOCOL, &message, 0) < 0)
		fail_grant(secrets, NO_SOURCE);
}

static void take_grant(struct secrets *secrets, const struct source_grant_message *grant)
{
	secrets->grants_answered = secrets->grants_asked;
	secrets->grant = *grant;
	if (secrets->login && grant->token[0] &&
	    !set_value(secrets, secrets->login, grant->token, grant->expires_at))
		fail_grant(secrets, "the broker is out of memory");
}

bool secrets_receive(struct secrets *secrets)
{
	struct source_message message;
	if (channel_receive(secrets->source_fd, &SOURCE_PROTOCOL, SOURCE_AWAITED, &message) < 0) {
		for (size_t i = 0; i < secrets->count; i++)
			if (secrets->items[i].is_renewing)
				give_up(&secrets->items[i]);
		fail_grant(secrets, NO_SOURCE);
		return false;
	}
	if (message.kind == FROM_SOURCE_GRANT) {
		take_grant(secrets, &message.grant);
		return true;
	}

	const struct source_answer_message *answer = &message.answer;
	struct secret *secret = secrets_find(secrets, answer->variable);
	if (!secret)
		return true;
	secret->is_renewing = false;
	secret->renewed_ms = clock_now_ms();

	/* A first value may have lain in a store, and be turned down at once. */
	if (message.kind == FROM_SOURCE_VALUE && secret->version == 0)
		secret->rest_ms = 0;
	if (message.kind == FROM_SOURCE_FAILED)
		snprintf(secret->problem, sizeof(secret->problem), "%.*s", SOURCE_PROBLEM_BYTES - 1,
			 answer->text);
	else if (!set_value(secrets, secret, answer->text, answer->expires_at))
		snprintf(secret->problem, sizeof(secret->problem), "the broker is out of memory");
	return true;
}
