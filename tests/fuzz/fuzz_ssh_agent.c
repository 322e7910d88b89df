/* The input is what a sandbox sends on one connection. It is also tried as a key's file. */
#include "fuzz.h"
#include "net/ssh/agent.h"

#define NOW 1800000000

int fuzz_rounds_per_seed = 1500;

/* The seeds' server has this key, which also signed its certificate. */
#define KEY "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIKToo8rAaaAOMOWk71we3xzCeExOe8CdxDLfJGs/7tyv"

static const char *LINES[] = {
	"signing " KEY,     "host a.test:22", "user git",
	"principal a.test", "key " KEY,       "authority " KEY,
};

static void check_request(const struct ssh_session *session, struct ssh_verdict verdict,
			  struct cursor request)
{
	int type = cursor_next(&request);
	struct cursor key, data, id;
	if (type != SSH_AGENTC_SIGN_REQUEST) {
		REQUIRE(type == SSH_AGENTC_REQUEST_IDENTITIES ||
			(type == SSH_AGENTC_EXTENSION && ssh_take(&request, &data) &&
			 ssh_is(data, "session-bind@openssh.com") && session->hosts != 0));
		return;
	}
	REQUIRE(!session->is_forwarded && ssh_take(&request, &key) && ssh_take(&request, &data));
	if (verdict.request == SSH_REQUEST_OBJECT)
		REQUIRE(cursor_skip(&data, "SSHSIG") && ssh_take(&data, &id) && ssh_is(id, "git"));
	else
		REQUIRE(verdict.host && ssh_take(&data, &id) && id.left > 0 &&
			ssh_equal(id, ssh_view(&session->id)));
}

static void try_as_text(struct pool *pool, const char *text)
{
	AUTO_TEXT struct text blob = { 0 }, again = { 0 };
	if (ssh_key_parse(text, &blob))
		REQUIRE(ssh_key_parse(ssh_key_format(pool, ssh_view(&blob)), &again) &&
			ssh_equal(ssh_view(&blob), ssh_view(&again)));
	struct ssh_destination typed;
	if (ssh_destination_parse(pool, text, &typed, &(struct error){ 0 }) == 0)
		REQUIRE(!strpbrk(text, " \n\"'$`;*") && typed.name[0] != '-');
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_POOL struct pool pool = { 0 };
	struct ssh_grants grants;
	ssh_grants_read(&pool, &(struct strings){ LINES, COUNT_OF(LINES) }, &grants);
	struct ssh_session session = { 0 };
	for (struct cursor rest = cursor_over(data, size), message; ssh_take(&rest, &message);) {
		AUTO_TEXT struct text request = { 0 }, answer = { 0 };
		struct ssh_verdict verdict = ssh_judge(&grants, &session, message, NOW, &request);
		if (!verdict.refusal)
			check_request(&session, verdict, ssh_view(&request));
		ssh_answer(&grants, verdict.request, message, &answer);
	}
	ssh_session_free(&session);
	try_as_text(&pool, pool_copy(&pool, (const char *)data, size));
	return 0;
}
