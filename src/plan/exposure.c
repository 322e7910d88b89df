#include "plan/exposure.h"

#include <fnmatch.h>
#include <stdlib.h>

#include "plan/core/builder.h"

#define AGENT_RISK                                                                                 \
	"log in to any host that it reaches, and sign, with every key in your ssh-agent. "         \
	"--ssh HOST lends the agent for one host"

/* Patterns for the host's path. The first that matches counts. */
static const struct {
	const char *pattern, *risk;
} SOCKETS[] = {
	{ "*/@(docker|podman|containerd|crio).sock",
	  "start a container that mounts any of the host's files. That leaves the sandbox, often as root" },
	{ "*/@(ssh-*/agent.*|*ssh-agent*|openssh_agent|ssh|S.gpg-agent.ssh)", AGENT_RISK },
	{ "*/S.gpg-agent*", "sign and decrypt with your GnuPG keys" },
	{ "*/@(bus|system_bus_socket|systemd/private|tmux-*/*|.X11-unix/*)",
	  "have programs started outside the sandbox" },
	{ "*", "do all that the program behind it allows. hutch neither limits nor logs that" },
};

static const char *socket_risk(struct pool *pool, const char *path)
{
	struct resolved agent;
	const char *variable = getenv("SSH_AUTH_SOCK");
	if (variable && variable[0] == '/' && resolve_path(pool, variable, &agent) == 0 &&
	    same(agent.path, path))
		return AGENT_RISK;
	size_t i = 0;
	while (i + 1 < COUNT_OF(SOCKETS) && fnmatch(SOCKETS[i].pattern, path, FNM_EXTMATCH) != 0)
		i++;
	return SOCKETS[i].risk;
}

void plan_list_exposure(struct pool *pool, const struct plan *plan, struct strings *gaps)
{
	for (const struct step *step = plan->layout.steps;
	     step < plan->layout.steps + plan->layout.count; step++)
		if (step->is_socket)
			strings_add(pool, gaps,
				    pool_printf(pool, "--socket %s: the command can %s",
						step->source, socket_risk(pool, step->source)));
	if (plan->policy->nested)
		strings_add(
			pool, gaps,
			"--nested: Landlock is off, so the command can connect to a host socket in a --read folder. "
			"A namespace of its own reaches more of the kernel, can mount a /proc with no masks, and "
			"can stay clear of covers that are laid after the start");
	if (plan->policy->gpu)
		strings_add(
			pool, gaps,
			"--gpu: the command reaches the GPU's kernel driver, and no limit counts the GPU's memory or time");
	for (size_t i = 0; plan->draft && i < plan->draft->left_out.count; i++)
		strings_add(pool, gaps, plan->draft->left_out.items[i]);
}
