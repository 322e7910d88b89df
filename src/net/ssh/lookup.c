#include "net/ssh/lookup.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/accounts.h"
#include "base/fd.h"
#include "net/source.h"
#include "net/ssh/wire.h"

/* These name no file, command or other host. Lists of algorithms are left out, since the ssh of an
 * image may not know them all. */
static const char *const SAFE[] = {
	"hostname",
	"port",
	"user",
	"hostkeyalias",
	"identitiesonly",
	"compression",
	"connecttimeout",
	"serveraliveinterval",
	"serveralivecountmax",
	NULL,
};

static int run(struct plan *plan, const char *command, struct strings *lines, struct error *err)
{
	AUTO_TEXT struct text output = { 0 };
	if (source_capture(&plan->pool, plan, command, &output, err) < 0)
		return err->code;
	char *rest = (char *)pool_text(&plan->pool, &output);
	for (const char *line; !plan->pool.failed && (line = strsep(&rest, "\r\n"));)
		if (line[0])
			strings_add(&plan->pool, lines, line);
	return pool_check(&plan->pool, err);
}

static const char *value_in(const char *line, const char *name)
{
	const char *rest = after_prefix(line, name);
	return rest ? after_prefix(rest, " ") : NULL;
}

static const char *find(const struct strings *config, const char *name)
{
	for (size_t i = 0; i < config->count; i++)
		if (value_in(config->items[i], name))
			return value_in(config->items[i], name);
	return NULL;
}

static bool is_set(const struct strings *config, const char *name)
{
	return !same(find(config, name) ?: "none", "none");
}

static int check_file(struct plan *plan, const char *path, struct error *err)
{
	struct strings suspects = plan_suspect_folders(&plan->pool, plan);
	struct resolved file;
	resolve_from(&plan->pool, "/", path, &file);
	if (path_holder(file.path, &suspects) || resolved_link_in(&file, &suspects))
		return refuse(
			err,
			"ssh reads %s, which a sandbox could change. Keep that outside the project",
			path);
	return 0;
}

/* A first pass, in which `Match exec` has no shell to run, shows which files ssh reads. */
static int read_config(struct plan *plan, const struct ssh_destination *typed,
		       struct strings *config, struct error *err)
{
	struct pool *pool = &plan->pool;
	const char *ask = pool_printf(pool, "%s%s%s -G %s",
				      typed->port ? pool_printf(pool, "-p %u", typed->port) : "",
				      typed->user ? " -l " : "", typed->user ?: "", typed->name);
	struct strings trial = { 0 };
	if (run(plan, pool_printf(pool, "SHELL=/bin/false ssh -v %s 2>&1 || :", ask), &trial, err) <
	    0)
		return err->code;
	const char *complaint = NULL;
	for (size_t i = 0; i < trial.count; i++) {
		const char *line = trial.items[i];
		const char *path = value_in(line, "debug1: Reading configuration data");
		if (path && check_file(plan, path, err) < 0)
			return err->code;
		if (!complaint && !after_prefix(line, "debug") && !after_prefix(line, "OpenSSH_"))
			complaint = line;
	}
	if (!find(&trial, "hostname"))
		return refuse(err, "cannot ask OpenSSH's ssh about that host: %.300s",
			      complaint ?: "it said nothing");
	return run(plan, pool_printf(pool, "ssh %s", ask), config, err);
}

/* A line is [MARKER] HOSTS TYPE BASE64, and ssh-keygen has matched HOSTS. */
static void add_known(struct pool *pool, const char *line, struct ssh_host *host)
{
	struct strings *list = &host->keys;
	line += strspn(line, " \t");
	if (after_prefix(line, "@revoked"))
		list = &host->revoked;
	else if (after_prefix(line, "@cert-authority"))
		list = &host->authorities;
	else if (strchr("@#", line[0]))
		return;
	for (int fields = list == &host->keys ? 1 : 2; fields > 0; fields--) {
		line += strcspn(line, " \t");
		line += strspn(line, " \t");
	}
	AUTO_TEXT struct text blob = { 0 };
	if (ssh_key_parse(line, &blob))
		strings_add_new(pool, list, ssh_key_format(pool, ssh_view(&blob)));
	pool->failed |= blob.failed;
}

static const char *quote(struct pool *pool, const char *word)
{
	AUTO_TEXT struct text text = { 0 };
	text_put_replacing(&text, word, "'", "'\\''", SIZE_MAX);
	return pool_printf(pool, "'%s'", pool_text(pool, &text));
}

/* ssh prints these paths with spaces between them, and leaves their own spaces as they are. */
static int search_files(struct plan *plan, const char *paths, struct ssh_lookup *found,
			struct error *err)
{
	struct pool *pool = &plan->pool;
	for (const char *end; paths && (paths = strchr(paths, '/')); paths = end) {
		end = strstr(paths, " /");
		const char *path =
			pool_copy(pool, paths, end ? (size_t)(end - paths) : strlen(paths));
		struct strings lines = { 0 };
		struct stat st;
		if (!resolve_finds(pool, path, &st))
			continue;
		if (check_file(plan, path, err) < 0 ||
		    run(plan,
			pool_printf(pool, "ssh-keygen -F %s -f %s || :",
				    quote(pool, found->known_as), quote(pool, path)),
			&lines, err) < 0)
			return err->code;
		for (size_t i = 0; i < lines.count; i++)
			add_known(pool, lines.items[i], &found->host);
	}
	return 0;
}

static int search(struct plan *plan, const struct strings *config, const char *name,
		  struct ssh_lookup *found, struct error *err)
{
	found->known_as = name;
	return search_files(plan, find(config, "userknownhostsfile"), found, err)
		       ?: search_files(plan, find(config, "globalknownhostsfile"), found, err);
}

static bool has_unrevoked(const struct ssh_host *host, const struct strings *keys)
{
	for (size_t i = 0; i < keys->count; i++)
		if (!strings_have(&host->revoked, keys->items[i]))
			return true;
	return false;
}

/* Like ssh, it falls back on the name without its port. */
static int find_host_keys(struct plan *plan, const struct strings *config, struct ssh_lookup *found,
			  struct error *err)
{
	struct ssh_host *host = &found->host;
	const char *alias = find(config, "hostkeyalias");
	host->principal = alias ?: find(config, "hostname");
	if (is_set(config, "revokedhostkeys"))
		return refuse(err, "hutch can't honour the RevokedHostKeys in your ssh config. "
				   "It does honour @revoked in known_hosts");
	if (!alias && host->target.port != PORT_SSH &&
	    search(plan, config,
		   pool_printf(&plan->pool, "[%s]:%u", host->principal, host->target.port), found,
		   err) < 0)
		return err->code;
	if (host->keys.count + host->authorities.count == 0 &&
	    search(plan, config, host->principal, found, err) < 0)
		return err->code;
	if (has_unrevoked(host, &host->keys) || has_unrevoked(host, &host->authorities))
		return 0;
	return refuse(
		err,
		"your known_hosts has no key for %s%s. Connect once outside the sandbox, and check its fingerprint: ssh -p %u %s",
		target_format(&host->target).text,
		host->keys.count + host->authorities.count > 0 ? " that isn't revoked" : "",
		host->target.port, found->typed.name);
}

static const char *read_key(struct plan *plan, const char *path)
{
	struct pool *pool = &plan->pool;
	AUTO_TEXT struct text text = { 0 }, blob = { 0 };
	struct resolved file;
	bool is_key = path[0] == '/' && resolve_path(pool, path, &file) == 0 &&
		      check_file(plan, path, &(struct error){ 0 }) == 0 &&
		      read_exact(AT_FDCWD, file.path, SSH_KEY_FILE_BYTES_MAX, &text) == 0 &&
		      ssh_key_parse(text_string(&text), &blob);
	if (text.data)
		explicit_bzero(text.data, text.size);
	return is_key ? ssh_key_format(pool, ssh_view(&blob)) : NULL;
}

const char *ssh_read_public_key(struct plan *plan, const char *path)
{
	return read_key(plan, pool_printf(&plan->pool, "%s.pub", path)) ?: read_key(plan, path);
}

/* `ssh -G` leaves the tokens in an IdentityFile as they are. */
static const char *expand(struct plan *plan, const struct strings *config, const char *typed,
			  const struct ssh_lookup *found)
{
	const char *user = NULL, *home = NULL;
	accounts_find(&plan->pool, getuid(), &user, &home);
	home = home ?: plan->host.home;
	const char *const values[] = { home,
				       user,
				       find(config, "hostname"),
				       found->typed.name,
				       find(config, "user"),
				       find(config, "port"),
				       "%" };
	static const char TOKENS[] = "duhnrp%";

	AUTO_TEXT struct text path = { 0 };
	if (after_prefix(typed, "~/")) {
		text_put(&path, home);
		typed++;
	}
	for (; *typed; typed++) {
		const char *token = typed[0] == '%' && typed[1] ? strchr(TOKENS, typed[1]) : NULL;
		if (token)
			text_put(&path, values[token - TOKENS] ?: "");
		else
			text_add(&path, typed, 1);
		typed += token != NULL;
	}
	return pool_text(&plan->pool, &path);
}

static int find_identities(struct plan *plan, const struct strings *config,
			   struct ssh_lookup *found, struct error *err)
{
	struct ssh_host *host = &found->host;
	for (size_t i = 0; i < config->count; i++) {
		const char *typed = value_in(config->items[i], "identityfile");
		const char *key =
			typed ? ssh_read_public_key(plan, expand(plan, config, typed, found))
			      : NULL;
		if (key)
			strings_add_new(&plan->pool, &host->identities, key);
	}
	host->has_only_those = same(find(config, "identitiesonly") ?: "", "yes");
	if (host->has_only_those && host->identities.count == 0)
		return refuse(
			err,
			"your ssh config has IdentitiesOnly for it, but no IdentityFile "
			"outside the project whose public key can be read. 'ssh-keygen -y' makes a .pub file");
	return 0;
}

static const char *find_agent(const struct strings *config)
{
	const char *named = find(config, "identityagent") ?: "SSH_AUTH_SOCK";
	if (same(named, "none"))
		return NULL;
	return same(named, "SSH_AUTH_SOCK") || named[0] == '$' ? getenv(named + (named[0] == '$'))
							       : named;
}

static void keep_safe(struct pool *pool, const struct strings *config, struct strings *settings)
{
	for (size_t i = 0; SAFE[i]; i++) {
		const char *value = find(config, SAFE[i]);
		if (value && !same(value, "none") && !strpbrk(value, "\"\\"))
			strings_add(pool, settings, pool_printf(pool, "%s \"%s\"", SAFE[i], value));
	}
}

static int find_target(const struct plan *plan, const struct strings *config, struct target *target,
		       struct error *err)
{
	const char *name = find(config, "hostname") ?: "", *port = find(config, "port") ?: "";
	if (!host_parse(name, strlen(name), &target->host) ||
	    !port_parse(port, strlen(port), &target->port))
		return refuse(err, "ssh would connect to '%.300s', which is no host's name", name);

	const struct host *host = &target->host;
	const struct network_policy *network = &plan->policy->network;
	bool is_local =
		host_is_localhost(host) ||
		(host->is_address && same(address_restriction(&host->address) ?: "", "loopback"));
	for (size_t i = 0; i < network->host_port_count; i++)
		is_local &= network->host_ports[i] != target->port;
	return is_local
		       ? refuse(err,
				"inside, %s is the sandbox's own. To reach this machine's, add: --host-port %u",
				host->name, target->port)
		       : 0;
}

int ssh_look_up(struct plan *plan, const char *typed, struct ssh_lookup *found, struct error *err)
{
	struct strings config = { 0 };
	*found = (struct ssh_lookup){ 0 };
	if (ssh_destination_parse(&plan->pool, typed, &found->typed, err) < 0 ||
	    read_config(plan, &found->typed, &config, err) < 0 ||
	    find_target(plan, &config, &found->host.target, err) < 0 ||
	    find_host_keys(plan, &config, found, err) < 0 ||
	    find_identities(plan, &config, found, err) < 0)
		return err->code;
	found->host.user = found->typed.user;
	found->agent = find_agent(&config);
	keep_safe(&plan->pool, &config, &found->settings);
	if (is_set(&config, "proxycommand") || is_set(&config, "proxyjump"))
		plan_notice(plan,
			    "--ssh %s: your ProxyCommand or ProxyJump stays outside, so ssh "
			    "connects straight to %s",
			    typed, target_format(&found->host.target).text);
	return 0;
}
