/* --ssh and --sign: what ssh and git find, and what the broker is told. Only public keys go in. */
#include <stdlib.h>

#include "base/fd.h"
#include "init/agent_socket.h"
#include "net/ssh/connector.h"
#include "net/ssh/lookup.h"
#include "net/ssh/wire.h"
#include "plan/git_view.h"
#include "plan/parts.h"

#define FOLDER PLAN_GUIDE_FOLDER "/ssh"
#define KNOWN_HOSTS FOLDER "/known_hosts"
#define SIGN_PROGRAM "hutch-ssh-sign"
#define SIGN_PATH FOLDER "/" SIGN_PROGRAM

static int check_agent(struct plan *plan, const char *path, struct error *err)
{
	if (!path || path[0] != '/')
		return refuse(err, "there is no ssh-agent to lend: SSH_AUTH_SOCK names none. "
				   "To start one: eval \"$(ssh-agent)\" && ssh-add");
	struct resolved place;
	resolve_path(&plan->pool, path, &place);
	if (resolved_link_in(&place, &plan->writable) || path_holder(place.path, &plan->writable) ||
	    (plan_is_shared(plan, place.path) && !path_holder(place.path, &plan->draft->hidden)))
		return refuse(
			err,
			"your agent's socket, %s, lies in a shared folder, where the command could use it for any host. Share less",
			path);
	AUTO_CLOSE int fd = ssh_connect(path);
	return fd < 0 ? fail(err, fd, "reach your ssh-agent at %s", path) : 0;
}

static void write_known(struct text *text, const char *marker, const char *name,
			const struct strings *keys)
{
	for (size_t i = 0; i < keys->count; i++)
		text_printf(text, "%s%s %s\n", marker, name, keys->items[i]);
}

/* Given an IdentityFile that has only its .pub, ssh turns to the agent for that key. */
static void write_host(struct plan *plan, const struct ssh_lookup *found, struct text *config,
		       struct text *known)
{
	const struct ssh_host *host = &found->host;
	write_known(known, "", found->known_as, &host->keys);
	write_known(known, "@cert-authority ", found->known_as, &host->authorities);
	write_known(known, "@revoked ", "*", &host->revoked);

	text_printf(config, "\nHost %s\n\tstricthostkeychecking yes\n\tupdatehostkeys no\n",
		    found->typed.name);
	for (size_t i = 0; i < found->settings.count; i++)
		text_printf(config, "\t%s\n", found->settings.items[i]);
	for (size_t i = 0; i < host->identities.count; i++) {
		const char **key = &host->identities.items[i];
		const char *name = plan_digest(&plan->pool, &(struct strings){ key, 1 });
		text_printf(config, "\tidentityfile " FOLDER "/%s\n", name);
		plan_add_file(plan, pool_printf(&plan->pool, FOLDER "/%s.pub", name),
			      pool_printf(&plan->pool, "%s\n", *key), FROM_SYSTEM);
	}
}

static int add_hosts(struct plan *plan, struct ssh_grants *grants, struct error *err)
{
	const struct strings *typed = &plan->policy->network.ssh;
	AUTO_TEXT struct text config = { 0 }, known = { 0 };
	text_put(&config, "globalknownhostsfile " KNOWN_HOSTS "\n");
	const char *agent = NULL;
	for (size_t i = 0; i < typed->count; i++) {
		struct ssh_lookup found;
		if (ssh_look_up(plan, typed->items[i], &found, err) < 0 ||
		    check_agent(plan, found.agent, err) < 0)
			return error_prefix(err, "--ssh %s", typed->items[i]);
		if (push_rules_hold(&plan->policy->network.pushes, found.host.target.host.name))
			return refuse(
				err,
				"--push can't check what goes over ssh, and --ssh %s opens %s. To sign commits, --sign is enough",
				typed->items[i], found.host.target.host.name);
		if (agent && !same(agent, found.agent))
			return refuse(err,
				      "--ssh lends one agent, but %s and %s have different ones",
				      typed->items[0], typed->items[i]);
		agent = found.agent;
		write_host(plan, &found, &config, &known);
		grants->hosts[grants->host_count++] = found.host;
	}
	plan_configure_broker(plan, BROKER_SSH_AGENT, agent);
	plan_add_file(plan, KNOWN_HOSTS, pool_text(&plan->pool, &known), FROM_SYSTEM);
	plan_add_file(plan, path_join(&plan->pool, plan->home, ".ssh/config"),
		      pool_text(&plan->pool, &config), FROM("--ssh"));
	return 0;
}

/* The key itself, with "key::" or without, or the path of its public or private file. */
static const char *read_signing_key(struct plan *plan, const char *value)
{
	struct pool *pool = &plan->pool;
	AUTO_TEXT struct text blob = { 0 };
	if (ssh_key_parse(after_prefix(value, "key::") ?: value, &blob))
		return ssh_key_format(pool, ssh_view(&blob));
	const struct gitload paths = { pool, plan->host.real_home };
	return ssh_read_public_key(plan, gitload_path(&paths, "/", value));
}

/* A sandbox may have written the repository's config, so that names no key that signs. */
static int find_signing_key(struct plan *plan, const char **key, struct error *err)
{
	const struct gitrepo *repo = &plan->draft->repo;
	const struct gitconfig *personal = &plan->draft->personal_git;
	struct gitconfig local = { 0 };
	if (repo->top)
		local = git_view_load(plan, repo->common_dir, repo->git_dir).config;
	const char *format =
		gitconfig_get(&local, "gpg", "format") ?: gitconfig_get(personal, "gpg", "format");
	if (!same(format ?: "", "ssh"))
		return plan->policy->network.signs
			       ? refuse(err, "only an ssh key can be lent, and your git config "
					     "doesn't have gpg.format = ssh")
			       : 0;

	const char *own = gitconfig_get(personal, "user", "signingkey");
	const char *other = gitconfig_get(&local, "user", "signingkey");
	if (other && !same(other, own ?: ""))
		return refuse(err,
			      "user.signingkey is set in the repository. Set it in your own git "
			      "config, where includeIf \"gitdir:\" can keep it to this project");
	if (!own || !(*key = read_signing_key(plan, own)))
		return refuse(err, "user.signingkey in your git config leads to no public key "
				   "outside the project");
	return 0;
}

static void configure_git(struct plan *plan)
{
	AUTO_TEXT struct text text = { 0 };
	const struct step *file = layout_step_at(&plan->layout, GIT_VIEW_SYSTEM_CONFIG);
	text_printf(&text, "%s[gpg]\n\tformat = ssh\n[gpg \"ssh\"]\n\tprogram = " SIGN_PATH "\n",
		    file->text ?: "");
	plan_set_file(plan, GIT_VIEW_SYSTEM_CONFIG, &text);
}

static const char *flag_of(const struct plan *plan)
{
	return plan->policy->network.signs ? "--sign" : "--ssh";
}

static int add_signing(struct plan *plan, struct ssh_grants *grants, struct error *err)
{
	if (find_signing_key(plan, &grants->signing_key, err) < 0) {
		if (plan->policy->network.signs)
			return err->code;
		plan_notice(plan, "--ssh: commits can't be signed, since %s", err->text);
	}
	if (!grants->signing_key)
		return 0;

	const char *path;
	struct resolved program;
	if (plan_find_helper(&plan->pool, &plan->writable, SIGN_PROGRAM, &path, err) < 0)
		return err->code;
	resolve_path(&plan->pool, path, &program);
	plan_add_share(plan, &program,
		       (struct step){ .path = SIGN_PATH,
				      .origin = FROM(flag_of(plan)),
				      .as_owner = true });
	plan_add_file(plan, GIT_VIEW_SIGNING_KEY,
		      pool_printf(&plan->pool, "%s\n", grants->signing_key), FROM_SYSTEM);
	configure_git(plan);
	return 0;
}

/* With no host, the broker lets the agent log in nowhere. */
static int add_agent_alone(struct plan *plan, struct error *err)
{
	const char *agent = getenv("SSH_AUTH_SOCK");
	if (check_agent(plan, agent, err) < 0)
		return error_prefix(err, "--sign");
	plan_configure_broker(plan, BROKER_SSH_AGENT, agent);
	return 0;
}

int plan_ssh(struct plan *plan, struct error *err)
{
	bool has_hosts = plan->policy->network.ssh.count > 0;
	if (layout_step_at(&plan->layout, AGENT_SOCKET_PATH)->kind != STEP_PRIVATE)
		return refuse(err,
			      "%s puts a socket in the sandbox's own /run, so the host's can't be "
			      "shared there",
			      flag_of(plan));
	if (has_hosts)
		plan_set_variable(plan, "SSH_AUTH_SOCK", AGENT_SOCKET_PATH);
	if (!plan->draft->is_launch)
		return 0;

	struct ssh_grants grants = { 0 };
	if ((has_hosts ? add_hosts(plan, &grants, err) : add_agent_alone(plan, err)) < 0)
		return err->code;
	if (add_signing(plan, &grants, err) < 0)
		return error_prefix(err, "%s", flag_of(plan));
	ssh_grants_write(&plan->pool, &grants, &plan->broker.lists[BROKER_SSH]);
	return 0;
}
