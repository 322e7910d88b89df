#include "net/login/lend.h"

#include <stdio.h>
#include <sys/socket.h>

#include "base/channel.h"
#include "base/fd.h"
#include "base/path.h"
#include "net/login/store.h"
#include "net/pem.h"
#include "net/rules/proxy.h"

static bool has_key(const struct network_policy *network)
{
	const struct agent_login *login = network->login;
	for (size_t i = 0; i < network->secret_count; i++) {
		const struct secret_use *use = &network->secrets[i];
		if (listed(login->hosts, use->target.host.name) ||
		    strings_have(&network->no_credential, use->target.host.name))
			return true;
		for (const char *const *lead = login->key_leads; *lead; lead++)
			if (after_prefix(use->variable, *lead))
				return true;
	}
	return false;
}

int login_place_find(struct pool *pool, const struct plan *plan, struct login_place *place,
		     struct error *err)
{
	const struct network_policy *network = &plan->policy->network;
	const struct agent_login *login = network->login;
	const char *store, *inside = path_join(pool, plan->host.real_home, login->folder);
	if (plan_find_store(pool, plan, &store, err) < 0)
		return err->code;
	*place = (struct login_place){ network->is_logging_in ? LOGIN_SCOPE_NEW : LOGIN_SCOPE_NONE,
				       NULL, login_store_folder(pool, store, login), "" };

	const struct step *step =
		layout_step_at(&plan->layout, path_join(pool, inside, login->tokens.name));
	if (!network->is_logging_in && step->kind == STEP_KEPT && same(step->path, inside)) {
		const char *parts[] = { path_below(step->source, store) ?: step->source,
					plan_project(plan) };
		place->scope = has_key(network) ? LOGIN_SCOPE_USER : LOGIN_SCOPE_PROJECT;
		place->kept = step;
		place->name = plan_digest(pool, &(struct strings){ parts, COUNT_OF(parts) });
	}
	return pool_check(pool, err);
}

/* The endpoint is reached as the broker would reach it. */
static void add_route(struct pool *pool, const struct plan *plan, struct strings *job)
{
	const struct network_policy *network = &plan->policy->network;
	const char *host = network->login->token_host;
	for (const struct pin *pin = network->pins; pin < network->pins + network->pin_count; pin++)
		if (same(pin->host.name, host))
			strings_add(pool, &job[LOGIN_JOB_ADDRESS],
				    pool_string(pool, address_format(&pin->address).text));

	struct target target = { .port = PORT_HTTPS };
	host_parse(host, strlen(host), &target.host);
	const char *bypassed = broker_config_first(&plan->broker, BROKER_NO_PROXY);
	if (job[LOGIN_JOB_ADDRESS].count == 0 &&
	    !(bypassed && proxy_is_bypassed(bypassed, &target)))
		job[LOGIN_JOB_PROXY] = plan->broker.lists[BROKER_HTTPS_PROXY];
	AUTO_TEXT struct text trusted = { 0 };
	pem_write(&plan->broker.lists[BROKER_TRUST], 1, &trusted);
	strings_add(pool, &job[LOGIN_JOB_TRUST], pool_text(pool, &trusted));
}

/* It has a session of its own, so it stores what a refresh has brought even if hutch is killed. */
static int run_job(struct pool *pool, const struct plan *plan, struct strings *job,
		   struct source_message *reply, struct error *err)
{
	struct login_place place = { 0 };
	const char *path;
	if (login_place_find(pool, plan, &place, err) < 0 ||
	    plan_find_helper(pool, &plan->writable, LOGIN_PROGRAM, &path, err) < 0)
		return err->code;
	strings_add(pool, &job[LOGIN_JOB_VERSION], HUTCH_VERSION);
	strings_add(pool, &job[LOGIN_JOB_AGENT], plan->policy->network.login->name);
	strings_add(pool, &job[LOGIN_JOB_SCOPE], pool_printf(pool, "%d", place.scope));
	strings_add(pool, &job[LOGIN_JOB_FOLDER], place.folder);
	strings_add(pool, &job[LOGIN_JOB_NAME], place.name);
	add_route(pool, plan, job);
	if (pool_check(pool, err) < 0)
		return err->code;

	int ends[2];
	AUTO_CLOSE int job_fd = lists_write(job, LOGIN_JOB_COUNT);
	if (job_fd < 0 || socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
		return fail(err, job_fd < 0 ? job_fd : -errno, "start %s", path);
	AUTO_CLOSE int near_end = ends[0], far_end = ends[1];
	int pidfd = channel_pass_fds(near_end, (const int[]){ job_fd, -1, -1 })
			    ?: program_start(path, (const char *const[]){ LOGIN_PROGRAM, NULL },
					     (const char *const[]){ NULL }, far_end);
	close_fd(&far_end);
	if (pidfd < 0)
		return fail(err, pidfd, "start %s", path);
	int status = channel_receive(near_end, &SOURCE_PROTOCOL, SOURCE_AWAITED, reply);
	program_wait(&pidfd);
	if (status < 0 || reply->kind != FROM_SOURCE_GRANT)
		return refuse(
			err, LOGIN_PROGRAM
			" gave no answer. If it lacks a library, running it by hand names that");
	return 0;
}

static void ask(struct loan *loan, const struct plan *plan, struct pool *pool, struct strings *job,
		struct source_message *reply)
{
	struct error err;
	if (run_job(pool, plan, job, reply, &err) < 0) {
		*reply = (struct source_message){ FROM_SOURCE_GRANT, .grant = { GRANT_FAILED } };
		snprintf(reply->grant.text, sizeof(reply->grant.text), "%s", err.text);
	}
	if (reply->grant.token[0])
		memcpy(loan->token, reply->grant.token, sizeof(loan->token));
}

void loan_renew(struct loan *loan, const struct plan *plan, struct source_message *reply)
{
	AUTO_POOL struct pool pool = { 0 };
	struct strings job[LOGIN_JOB_COUNT] = { 0 };
	struct source_message done = { 0 };
	strings_add(&pool, &job[LOGIN_JOB_SPENT], loan->token);
	ask(loan, plan, &pool, job, &done);

	bool has_token = done.grant.token[0];
	*reply = (struct source_message){ has_token ? FROM_SOURCE_VALUE : FROM_SOURCE_FAILED,
					  .answer = { done.grant.expires_at } };
	snprintf(reply->answer.variable, sizeof(reply->answer.variable), "%s",
		 plan->policy->network.login->secret_name);
	snprintf(reply->answer.text, sizeof(reply->answer.text), "%s",
		 has_token ? done.grant.token : done.grant.text);
}

bool loan_grant(struct loan *loan, const struct plan *plan, const struct oauth_request *request,
		struct source_message *reply)
{
	if (oauth_grant_of(request) == OAUTH_GRANT_OTHER)
		return false;
	AUTO_POOL struct pool pool = { 0 };
	struct strings job[LOGIN_JOB_COUNT] = { 0 };
	for (size_t i = 0; i < OAUTH_PARAMETER_COUNT; i++)
		strings_add(&pool, &job[LOGIN_JOB_REQUEST], request->values[i]);
	strings_add(&pool, &job[LOGIN_JOB_REQUEST], request->user_agent);
	ask(loan, plan, &pool, job, reply);
	return true;
}
