#include "net/ssh/agent.h"

#include <openssl/sha.h>

#include "net/ssh/host_key.h"

#define SESSION_BIND "session-bind@openssh.com"
#define SESSION_ID_BYTES_MIN 20
#define SSH_MSG_USERAUTH_REQUEST 50
#define RSA_SHA2_256 2U
#define RSA_SHA2_512 4U
#define SSHSIG_MAGIC "SSHSIG"
#define SSHSIG_VERSION 1

#define MALFORMED "the request is malformed"
#define FORWARDED "your agent is never forwarded to another machine"

static struct ssh_verdict refused(enum ssh_request request, const char *reason)
{
	return (struct ssh_verdict){ request, reason };
}

static void write_sign_request(struct text *out, struct cursor key, struct cursor data,
			       uint32_t flags)
{
	text_put_number(out, SSH_AGENTC_SIGN_REQUEST, 1);
	ssh_put(out, key);
	ssh_put(out, data);
	text_put_number(out, flags, 4);
}

/* The agent gets it too, for the sake of keys that `ssh-add -h` has constrained. */
static struct ssh_verdict judge_binding(const struct ssh_grants *grants,
					struct ssh_session *session, struct cursor rest,
					uint64_t now, struct text *out)
{
	struct cursor key, id, signature;
	if (!ssh_take(&rest, &key) || !ssh_take(&rest, &id) || !ssh_take(&rest, &signature) ||
	    rest.left != 1 || id.left < SESSION_ID_BYTES_MIN || id.left > SSH_SESSION_ID_BYTES_MAX)
		return refused(SSH_REQUEST_BIND, MALFORMED);
	session->is_forwarded = cursor_next(&rest) != 0;
	if (session->is_forwarded)
		return refused(SSH_REQUEST_BIND, FORWARDED);
	if (session->has_tried_binding)
		return refused(SSH_REQUEST_BIND, "a connection can be bound only once");
	session->has_tried_binding = true;

	uint32_t hosts = 0;
	for (size_t i = 0; i < grants->host_count; i++)
		hosts |= (uint32_t)ssh_host_has_key(&grants->hosts[i], key, now) << i;
	if (hosts == 0)
		session->unbound_because =
			"by your known_hosts, the server is none that --ssh names. To log in there: --ssh HOST";
	else if (!ssh_verify(key, signature, id))
		session->unbound_because =
			"the server's signature of the session is wrong, or is made with SHA-1";
	if (session->unbound_because)
		return (struct ssh_verdict){ SSH_REQUEST_BIND, session->unbound_because, true };

	session->hosts = hosts;
	text_add(&session->id, (const char *)id.at, id.left);
	text_add(&session->host_key, (const char *)key.at, key.left);
	text_put_number(out, SSH_AGENTC_EXTENSION, 1);
	ssh_put_word(out, SESSION_BIND);
	ssh_put(out, key);
	ssh_put(out, id);
	ssh_put(out, signature);
	text_put_number(out, false, 1);
	return (struct ssh_verdict){ SSH_REQUEST_BIND };
}

/* See RFC 4252, section 7, and publickey-hostbound in OpenSSH's PROTOCOL. */
static bool is_login(const struct ssh_session *session, struct cursor data, struct cursor key,
		     struct cursor *user)
{
	struct cursor id, service, method, algorithm, named, host_key;
	if (!ssh_take(&data, &id) || cursor_next(&data) != SSH_MSG_USERAUTH_REQUEST ||
	    !ssh_take(&data, user) || !ssh_take(&data, &service) || !ssh_take(&data, &method) ||
	    cursor_next(&data) != 1 || !ssh_take(&data, &algorithm) || !ssh_take(&data, &named))
		return false;
	bool has_method =
		ssh_is(method, "publickey") ||
		(ssh_is(method, "publickey-hostbound-v00@openssh.com") &&
		 ssh_take(&data, &host_key) && ssh_equal(host_key, ssh_view(&session->host_key)));
	return has_method && data.left == 0 && session->id.size > 0 &&
	       ssh_equal(id, ssh_view(&session->id)) && ssh_is(service, "ssh-connection") &&
	       ssh_equal(named, key);
}

/* Several aliases may lead to one server, each with a user and keys of its own. */
static struct ssh_verdict find_host(const struct ssh_grants *grants, uint32_t hosts,
				    struct cursor user, struct cursor key)
{
	AUTO_POOL struct pool pool = { 0 };
	const char *identity = ssh_key_format(&pool, key);
	struct ssh_verdict verdict = refused(SSH_REQUEST_LOGIN, MALFORMED);
	for (size_t i = 0; verdict.refusal && i < grants->host_count; i++) {
		const struct ssh_host *host = &grants->hosts[i];
		if (!(hosts >> i & 1))
			continue;
		verdict = (struct ssh_verdict){ SSH_REQUEST_LOGIN, .host = host };
		if (host->user && !ssh_is(user, host->user))
			verdict.refusal = "the login is for another user than --ssh names";
		else if (host->has_only_those && !strings_have(&host->identities, identity))
			verdict.refusal =
				"your ssh config has IdentitiesOnly for that host, and names other keys";
	}
	return verdict;
}

static struct ssh_verdict judge_signing(const struct ssh_grants *grants,
					const struct ssh_session *session, struct cursor rest,
					struct text *out)
{
	struct cursor key, data, user;
	uint32_t flags;
	if (!ssh_take(&rest, &key) || !ssh_take(&rest, &data) || !cursor_number(&rest, 4, &flags) ||
	    rest.left > 0 || (flags & ~(RSA_SHA2_256 | RSA_SHA2_512)))
		return refused(SSH_REQUEST_LOGIN, MALFORMED);
	if (cursor_skip(&(struct cursor){ data.at, data.left }, SSHSIG_MAGIC))
		return refused(
			SSH_REQUEST_OTHER,
			"a bare hash could stand for anything, so it is not signed. Commits and tags are, through the gpg.ssh.program that hutch sets");
	if (session->hosts == 0)
		return refused(
			SSH_REQUEST_LOGIN,
			session->unbound_because
				?: "the client did not prove which server the signature is for. OpenSSH does, from 8.9 on");
	if (!is_login(session, data, key, &user))
		return refused(SSH_REQUEST_LOGIN,
			       "what is to be signed is no login to this session");
	write_sign_request(out, key, data, flags);
	return find_host(grants, session->hosts, user, key);
}

/* Takes a line that starts with `name`, and gives the rest of it. */
static bool take_header(struct cursor *object, const char *name, struct cursor *value)
{
	const unsigned char *end = memchr(object->at, '\n', object->left);
	if (!end || !cursor_skip(object, name))
		return false;
	*value = cursor_split(object, (size_t)(end - object->at));
	cursor_next(object);
	return true;
}

static bool is_hash(struct cursor value)
{
	for (size_t i = 0; i < value.left; i++)
		if (!value.at[i] || !strchr("0123456789abcdef", value.at[i]))
			return false;
	return value.left == 2 * (size_t)SHA_DIGEST_LENGTH ||
	       value.left == 2 * (size_t)SHA256_DIGEST_LENGTH;
}

/* A push certificate, which git signs in the same namespace, is neither. */
static bool is_commit_or_tag(struct cursor object)
{
	struct cursor value;
	if (memchr(object.at, '\0', object.left))
		return false;
	if (take_header(&object, "object ", &value))
		return is_hash(value) && take_header(&object, "type ", &value) &&
		       take_header(&object, "tag ", &value) &&
		       take_header(&object, "tagger ", &value);
	bool is_valid = take_header(&object, "tree ", &value) && is_hash(value);
	while (is_valid && take_header(&object, "parent ", &value))
		is_valid = is_hash(value);
	return is_valid && take_header(&object, "author ", &value) &&
	       take_header(&object, "committer ", &value);
}

/* The namespace, a reserved field and the hash's name; see OpenSSH's PROTOCOL.sshsig. */
static void put_sshsig_fields(struct text *out)
{
	ssh_put_word(out, "git");
	ssh_put_word(out, "");
	ssh_put_word(out, "sha512");
}

static struct ssh_verdict judge_object(const struct ssh_grants *grants, struct cursor rest,
				       struct text *out)
{
	AUTO_POOL struct pool pool = { 0 };
	struct cursor key, object;
	unsigned char hash[SHA512_DIGEST_LENGTH];
	if (!ssh_take(&rest, &key) || !ssh_take(&rest, &object) || rest.left > 0 ||
	    !SHA512(object.at, object.left, hash))
		return refused(SSH_REQUEST_OBJECT, MALFORMED);
	if (!grants->signing_key || !same(ssh_key_format(&pool, key), grants->signing_key))
		return refused(SSH_REQUEST_OBJECT,
			       "only the user.signingkey of your own git config signs");
	if (!is_commit_or_tag(object))
		return refused(SSH_REQUEST_OBJECT, "what is to be signed is no commit or tag");

	AUTO_TEXT struct text data = { 0 };
	text_put(&data, SSHSIG_MAGIC);
	put_sshsig_fields(&data);
	ssh_put(&data, cursor_over(hash, sizeof(hash)));
	write_sign_request(out, key, ssh_view(&data),
			   after_prefix(grants->signing_key, "ssh-rsa") ? RSA_SHA2_512 : 0);
	out->failed |= data.failed;
	return (struct ssh_verdict){ SSH_REQUEST_OBJECT };
}

struct ssh_verdict ssh_judge(const struct ssh_grants *grants, struct ssh_session *session,
			     struct cursor message, uint64_t now, struct text *out)
{
	if (session->is_forwarded)
		return refused(SSH_REQUEST_OTHER, FORWARDED);
	int type = cursor_next(&message);
	if (type == SSH_AGENTC_REQUEST_IDENTITIES) {
		text_put_number(out, SSH_AGENTC_REQUEST_IDENTITIES, 1);
		return (struct ssh_verdict){ SSH_REQUEST_LIST };
	}
	if (type == SSH_AGENTC_SIGN_REQUEST)
		return judge_signing(grants, session, message, out);
	if (type != SSH_AGENTC_EXTENSION)
		return refused(SSH_REQUEST_OTHER,
			       "keys can't be added, removed or locked from inside");

	struct cursor name;
	ssh_take(&message, &name);
	if (ssh_is(name, SESSION_BIND))
		return judge_binding(grants, session, message, now, out);
	if (ssh_is(name, SSH_SIGN_OBJECT))
		return judge_object(grants, message, out);
	return refused(SSH_REQUEST_OTHER, "that extension of the agent's protocol is not lent");
}

static void write_sshsig(const char *signing_key, struct cursor signature, struct text *out)
{
	AUTO_TEXT struct text key = { 0 }, blob = { 0 };
	ssh_key_parse(signing_key, &key);
	text_put(&blob, SSHSIG_MAGIC);
	text_put_number(&blob, SSHSIG_VERSION, 4);
	ssh_put(&blob, ssh_view(&key));
	put_sshsig_fields(&blob);
	ssh_put(&blob, signature);
	text_put_number(out, SSH_AGENT_SUCCESS, 1);
	ssh_put(out, ssh_view(&blob));
	out->failed |= key.failed || blob.failed;
}

const char *ssh_answer(const struct ssh_grants *grants, enum ssh_request request,
		       struct cursor message, struct text *out)
{
	struct cursor rest = message, signature;
	int type = cursor_next(&rest);
	if ((request == SSH_REQUEST_LOGIN || request == SSH_REQUEST_OBJECT) &&
	    (type != SSH_AGENT_SIGN_RESPONSE || !ssh_take(&rest, &signature))) {
		const char *problem =
			"your agent did not sign. Outside, 'ssh-add -l' shows whether it has the key";
		ssh_write_refusal(request, problem, out);
		return problem;
	}
	if (request == SSH_REQUEST_OBJECT)
		write_sshsig(grants->signing_key, signature, out);
	else
		text_add(out, (const char *)message.at, message.left);

	uint32_t count;
	return type == SSH_AGENT_IDENTITIES_ANSWER && cursor_number(&rest, 4, &count) && count == 0
		       ? "your agent offers no key. Outside, add one with ssh-add"
		       : NULL;
}

void ssh_write_refusal(enum ssh_request request, const char *reason, struct text *out)
{
	bool has_reason = request == SSH_REQUEST_OBJECT;
	text_put_number(out, has_reason ? SSH_AGENT_EXTENSION_FAILURE : SSH_AGENT_FAILURE, 1);
	if (has_reason)
		ssh_put_word(out, reason);
}

void ssh_session_free(struct ssh_session *session)
{
	text_free(&session->id);
	text_free(&session->host_key);
}
