/*
 * hutch-login does one job for a run's source: it makes a login, or hands out its access token. It
 * holds the store's lock throughout. So of many runs that find a token spent, the first refreshes
 * it, and the others get the new one. The command's requests come here only as checked parameters.
 */
#include <signal.h>
#include <stdio.h>
#include <time.h>

#include "base/fd.h"
#include "base/random.h"
#include "net/login/endpoint.h"

#define ID_BYTES 8

struct worker {
	struct pool pool;
	struct strings job[LOGIN_JOB_COUNT];
	const struct agent_login *login;
	enum login_scope scope;
	int folder_fd;
	const char *name; /* of the login that applies, or that would be made */
	json_t *stored;
	struct source_grant_message *reply;
};

static const char *job_text(const struct worker *worker, enum login_job item)
{
	return strings_first(&worker->job[item]) ?: "";
}

static int load(struct worker *worker, const char *name, struct error *err)
{
	json_decref(worker->stored);
	worker->name = name;
	worker->stored = login_store_load(job_text(worker, LOGIN_JOB_FOLDER), name, err);
	return worker->stored ? 0 : err->code;
}

static int find_login(struct worker *worker, struct error *err)
{
	if ((worker->folder_fd = login_store_lock(job_text(worker, LOGIN_JOB_FOLDER), err)) < 0)
		return err->code;
	if (load(worker, LOGIN_USERS, err) < 0 && worker->scope != LOGIN_SCOPE_NEW)
		return err->code;
	if (tokens_exist(worker->stored) || worker->scope != LOGIN_SCOPE_PROJECT)
		return 0;
	return load(worker, job_text(worker, LOGIN_JOB_NAME), err);
}

/* A new refresh token is kept even if the rest of the response is of no use. */
static int obtain(struct worker *worker, const char *const *values, const char *user_agent,
		  struct error *err)
{
	AUTO_JSON json_t *response = NULL;
	if (endpoint_post(worker->login, worker->job, values, user_agent, &response, err) < 0)
		return err->code;
	struct pool *pool = &worker->pool;
	records_set(pool, worker->stored, "client_id", values[OAUTH_CLIENT_ID]);
	records_set(pool, worker->stored, "client_secret", values[OAUTH_CLIENT_SECRET]);
	records_set(pool, worker->stored, "user_agent", user_agent);
	int status = tokens_take(pool, worker->stored, response, time(NULL), err);
	if (status < 0)
		error_prefix(err, "the response of %s", worker->login->token_host);
	if (tokens_exist(worker->stored) &&
	    login_store_save(worker->folder_fd, worker->name, worker->stored, err) < 0)
		return err->code;
	return status;
}

static int refresh(struct worker *worker, const char *client_id, const char *client_secret,
		   const char *user_agent, struct error *err)
{
	struct pool *pool = &worker->pool;
	const char *values[OAUTH_PARAMETER_COUNT] = {
		[OAUTH_GRANT_TYPE] = "refresh_token",
		[OAUTH_REFRESH_TOKEN] = json_text(worker->stored, "refresh_token"),
		[OAUTH_CLIENT_ID] = pool_string(pool, client_id),
		[OAUTH_CLIENT_SECRET] = pool_string(pool, client_secret),
	};

	/* A refresh token is not spent unless its successor can be stored. */
	int status =
		values[OAUTH_REFRESH_TOKEN][0]
			? login_store_save(worker->folder_fd, worker->name, worker->stored, err)
			: fail_saying(err, -EACCES, "it came with no refresh token");
	if (status == 0)
		status = obtain(worker, values, pool_string(pool, user_agent), err);
	if (status == 0)
		return 0;
	error_prefix(err, "the login can't be renewed");
	return status == -EACCES
		       ? error_advise(err, "To log in again: hutch login %s", worker->login->name)
		       : status;
}

static int64_t expiry_of(const json_t *stored)
{
	return strtoll(json_text(stored, "expires_at"), NULL, 10);
}

static void give_token(struct worker *worker)
{
	worker->reply->expires_at = expiry_of(worker->stored);
	snprintf(worker->reply->token, sizeof(worker->reply->token), "%s",
		 json_text(worker->stored, "access_token"));
}

static int give_response(struct worker *worker, enum grant_outcome outcome, struct error *err)
{
	AUTO_JSON json_t *shown = tokens_show(worker->login, worker->stored);
	size_t most = sizeof(worker->reply->text) - 1;
	size_t size = json_dumpb(shown, worker->reply->text, most, JSON_COMPACT);
	if (size == 0 || size > most)
		return refuse(err, "the login's details are too long");
	worker->reply->outcome = outcome;
	return 0;
}

static int renew(struct worker *worker, struct error *err)
{
	const json_t *stored = worker->stored;
	if ((same(json_text(stored, "access_token"), job_text(worker, LOGIN_JOB_SPENT)) ||
	     source_is_expiring(expiry_of(stored))) &&
	    refresh(worker, json_text(stored, "client_id"), json_text(stored, "client_secret"),
		    json_text(stored, "user_agent"), err) < 0)
		return err->code;
	give_token(worker);
	return 0;
}

/* The vendor hears of it only if we have yet to learn which client the login belongs to. */
static int answer_refresh(struct worker *worker, const char *const *values, struct error *err)
{
	if (!json_text(worker->stored, "client_id")[0] &&
	    refresh(worker, values[OAUTH_CLIENT_ID], values[OAUTH_CLIENT_SECRET],
		    values[OAUTH_PARAMETER_COUNT], err) < 0)
		return err->code;
	return give_response(worker, GRANT_REFRESHED, err);
}

/* The code may be for an attacker's account, so it never takes the place of a key or a login. */
static int log_in(struct worker *worker, const char *const *values, struct error *err)
{
	bool is_users = worker->scope == LOGIN_SCOPE_NEW;
	if (!is_users && (worker->scope != LOGIN_SCOPE_PROJECT || tokens_exist(worker->stored))) {
		worker->reply->outcome = GRANT_REFUSED;
		return refuse(
			err,
			"this run has %s already, and a command can't change the account. To log in, run this outside: hutch login %s",
			tokens_exist(worker->stored) ? "a login" : "a key", worker->login->name);
	}
	json_decref(worker->stored);
	worker->stored = json_object();
	records_set(&worker->pool, worker->stored, "id", random_hex(&worker->pool, ID_BYTES));
	if (obtain(worker, values, values[OAUTH_PARAMETER_COUNT], err) < 0)
		return error_prefix(err, "the login failed");
	give_token(worker);
	return give_response(worker, is_users ? GRANT_FOR_USER : GRANT_FOR_PROJECT, err);
}

static int work(struct worker *worker, int job_fd, struct error *err)
{
	if (lists_read(&worker->pool, job_fd, worker->job, LOGIN_JOB_COUNT) < 0 ||
	    !same(job_text(worker, LOGIN_JOB_VERSION), HUTCH_VERSION) ||
	    !(worker->login = login_find(job_text(worker, LOGIN_JOB_AGENT))))
		return refuse(err, LOGIN_PROGRAM
			      " is of another version than hutch. Install both again");
	worker->scope = (enum login_scope)strtol(job_text(worker, LOGIN_JOB_SCOPE), NULL, 10);
	if (worker->scope == LOGIN_SCOPE_NONE)
		return refuse(err, "no login applies, since ~/%s is not a folder of --keep",
			      worker->login->folder);
	if (find_login(worker, err) < 0)
		return err->code;

	const char *const *values = worker->job[LOGIN_JOB_REQUEST].items;
	if (values && !values[OAUTH_REFRESH_TOKEN][0])
		return log_in(worker, values, err);
	if (!tokens_exist(worker->stored))
		return refuse(err, "you are not logged in. To log in: hutch login %s",
			      worker->login->name);
	return values ? answer_refresh(worker, values, err) : renew(worker, err);
}

int main(void)
{
	int fds[CHANNEL_PASSED_FDS];
	if (channel_take_fds(PROGRAM_PASSED_FD, fds) < 0) {
		fputs(LOGIN_PROGRAM " is started by hutch\n", stderr);
		return EXIT_FAILURE;
	}
	signal(SIGPIPE, SIG_IGN);
	signal(SIGTERM, SIG_IGN);
	signal(SIGHUP, SIG_IGN);

	struct source_message reply;
	memset(&reply, 0, sizeof(reply));
	reply.kind = FROM_SOURCE_GRANT;
	struct worker worker = { .folder_fd = -1, .reply = &reply.grant };
	struct error err;
	if (work(&worker, fds[0], &err) < 0)
		snprintf(reply.grant.text, sizeof(reply.grant.text), "%s", err.text);
	close_fd(&worker.folder_fd);
	json_decref(worker.stored);
	pool_free(&worker.pool);
	return channel_send(PROGRAM_PASSED_FD, &SOURCE_PROTOCOL, &reply, -1) < 0;
}
