#include "net/rules/ssh.h"

#include <ctype.h>

static bool is_word(const char *text, const char *signs)
{
	for (const char *at = text; *at; at++)
		if (!isalnum((unsigned char)*at) && !strchr(signs, *at))
			return false;
	return text[0] && text[0] != '-' && strlen(text) <= HOST_NAME_BYTES_MAX;
}

int ssh_destination_parse(struct pool *pool, const char *typed, struct ssh_destination *out,
			  struct error *err)
{
	const char *sign = strrchr(typed, '@'), *host = sign ? sign + 1 : typed;
	bool has_brackets = host[0] == '[';
	size_t size = strcspn(host += has_brackets, has_brackets ? "]" : ":");
	*out = (struct ssh_destination){
		sign ? pool_copy(pool, typed, (size_t)(sign - typed)) : NULL,
		pool_copy(pool, host, size),
	};
	const char *rest = has_brackets ? after_prefix(host + size, "]") : host + size;

	/* What is wrong may be a password, so it is not repeated. */
	if (!rest || !is_word(out->name, "._-:") || (out->user && !is_word(out->user, "._-@")) ||
	    (rest[0] && (rest[0] != ':' || !port_parse(rest + 1, strlen(rest + 1), &out->port))))
		return refuse(err, "write [USER@]HOST[:PORT], such as github.com, with no wildcard "
				   "or path. HOST may be an alias in your ssh config");
	return pool_check(pool, err);
}

int network_read_ssh(struct pool *pool, struct network_policy *network, const char *value,
		     struct error *err)
{
	if (ssh_destination_parse(pool, value, &(struct ssh_destination){ 0 }, err) < 0)
		return err->code;
	strings_add_new(pool, &network->ssh, pool_string(pool, value));
	return network->ssh.count > SSH_HOSTS_MAX
		       ? refuse(err, "it is given more than %d times", SSH_HOSTS_MAX)
		       : pool_check(pool, err);
}

int network_read_sign(struct pool *pool, struct network_policy *network, const char *value,
		      struct error *err)
{
	(void)pool, (void)value, (void)err;
	network->signs = true;
	return 0;
}
