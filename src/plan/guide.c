/* The text at /run/hutch/README, which tells an agent what it may do and what to ask for. */
#include "plan/inherit/inherit.h"
#include "plan/parts.h"
#include "policy/options.h"

#define PATHS_LISTED_MAX 20

static bool is_writable(const struct step *step)
{
	return step_is_writable_share(step) && !step->is_layered;
}

static bool is_layered(const struct step *step)
{
	return step->is_layered;
}

static bool is_kept(const struct step *step)
{
	return step->kind == STEP_KEPT;
}

static bool is_read_only_grant(const struct step *step)
{
	return step->kind == STEP_SHARE && step->requested && !step->writable && !step->is_socket;
}

static bool is_socket(const struct step *step)
{
	return step->is_socket;
}

static bool is_protected(const struct step *step)
{
	return step->kind == STEP_PROTECT;
}

static bool is_hidden(const struct step *step)
{
	return step->kind == STEP_BLANK || step->kind == STEP_DENY;
}

static void list_paths(struct text *text, const struct layout *layout, const char *heading,
		       bool (*belongs)(const struct step *))
{
	size_t count = 0;
	for (size_t i = 0; i < layout->count; i++) {
		if (!belongs(&layout->steps[i]))
			continue;
		if (count++ == 0)
			text_printf(text, "\n%s\n", heading);
		if (count <= PATHS_LISTED_MAX) {
			text_put(text, "  ");
			text_put_printable(text, layout->steps[i].path);
			text_put(text, "\n");
		}
	}
	if (count > PATHS_LISTED_MAX)
		text_printf(text, "  and %zu more\n", count - PATHS_LISTED_MAX);
}

static void list_limits(struct text *text, const struct policy *policy)
{
	const char *lead = "\nLimits on all processes together:\n";
	for (enum limit limit = 0; limit < LIMIT_COUNT; limit++) {
		if (!policy_limits(policy, limit))
			continue;
		const struct option_spec *option = option_for_limit(limit);
		text_printf(text, "%s  --%s %s\n", lead, option->name,
			    units_format(option->unit, policy->limits[limit]).text);
		lead = "";
	}
}

static void list_rules(struct text *text, const char *heading, const struct rules *rules)
{
	for (size_t i = 0; i < rules->count; i++)
		text_printf(text, "%s  %s\n", i == 0 ? heading : "", rules->items[i].text);
}

static void describe_network(struct text *text, const struct network_policy *network)
{
	if (!network_has_egress(network))
		text_put(text, "\nThere is no network beyond this sandbox's own localhost.\n");
	list_rules(text,
		   "\nYou can reach these over TCP, with no proxy (no port means 80 and 443):\n",
		   &network->allow);
	if (network->asks)
		text_put(
			text,
			"\nA connection that no rule covers waits while the user is asked about it.\n");
	if (network_has_egress(network)) {
		list_rules(text, "\nThese are forbidden in any case:\n", &network->deny);
		text_put(text, "\nWhen a connection fails, " PLAN_GUIDE_FOLDER
			       "/" PLAN_REFUSALS_NAME " says why.\n");
	}
	if (network->min_package_age_ms > 0)
		text_printf(text, "npm and PyPI versions younger than %s are kept from you.\n",
			    units_format(UNIT_MILLISECONDS, network->min_package_age_ms).text);
	for (size_t i = 0; i < network->secret_count; i++)
		text_printf(
			text,
			"$%s is a placeholder. It works in the headers of HTTPS requests to %s.\n",
			network->secrets[i].variable, network->secrets[i].target.host.name);
	for (size_t i = 0; i < network->pushes.count; i++)
		text_printf(text, "%s  %s\n",
			    i == 0 ? "At these hosts, git can push only to these branches:\n" : "",
			    network->pushes.items[i].text);
	for (size_t i = 0; i < network->ssh.count; i++)
		text_printf(text, "ssh, and git over ssh, can log in to %s as the user.\n",
			    network->ssh.items[i]);
	if (network->signs)
		text_put(text, "git can sign commits and tags with the user's key.\n");
	for (size_t i = 0; i < network->host_port_count; i++)
		text_printf(text, "localhost:%u leads to that port on the user's machine.\n",
			    network->host_ports[i]);
	for (size_t i = 0; i < network->publication_count; i++)
		text_printf(text, "The user can reach your port %u as %s.\n",
			    network->publications[i].port,
			    network->publications[i].host_port > 0
				    ? publication_format(&network->publications[i]).text
				    : "the port that 'hutch ls' shows them");
	if (network->publishes_all)
		text_put(text, "The user can reach each port that you listen on.\n");
}

static void describe_system(struct text *text, const struct plan *plan)
{
	text_printf(text, "You are in a hutch sandbox. You can run %s.\n",
		    plan->policy->image  ? "the programs of its image"
		    : plan->policy->user ? "the system's programs"
					 : "the system's programs and the user's toolchains");
	text_put(text,
		 plan->policy->sudo
			 ? "sudo works with no password. What it installs stays in this sandbox.\n"
			 : "There is no sudo.\n");
	text_put(text, plan->policy->nested ? "You can make user namespaces.\n" : "");
	text_put(text, plan->tier.guide ?: "");
	text_put(
		text,
		plan->lasting.folder
			? "Background processes live on until the sandbox is stopped. Then /tmp, /var/tmp,\n/run and /dev/shm, which are private, are emptied, unless listed as kept.\n"
			: "Home, /tmp, /var/tmp, /run and /dev/shm are private, and are thrown away at the\nend, when all your processes are stopped too.\n");
}

void plan_write_guide(const struct plan *plan, const struct layout *layout,
		      const struct guarded *guarded, struct text *text)
{
	describe_system(text, plan);
	if (!plan->lasting.passing)
		list_paths(text, layout, "These are private, and are kept:", is_kept);
	describe_network(text, &plan->policy->network);
	list_paths(text, layout, "You can change these, and the changes are real:", is_writable);
	list_paths(text, layout,
		   plan->lasting.passing && !plan->policy->name
			   ? "You can change these, and the changes are thrown away at the end:"
			   : "You can change these, and the user will review the changes:",
		   is_layered);
	list_paths(text, layout, "You can read these:", is_read_only_grant);
	list_paths(text, layout, "You can connect to these sockets:", is_socket);
	list_paths(text, layout, "These are read-only, and can't be moved:", is_protected);
	list_paths(text, layout, "These are hidden:", is_hidden);
	if (guarded->copy_count > 0 && !plan->policy->cow)
		text_put(
			text,
			"\nGit works. Of changes to its config, only safe ones (new remotes, tracking\n"
			"branches, identity) are kept. Commits and checkouts are real.\n"
			"Put new worktrees inside the workspace, or their files are lost.\n");
	if (plan->writable.count > plan->layered.count)
		text_put(
			text,
			"\nWhat programs outside would run is set aside as soon as you write it: git hooks,\n"
			"and the settings of editors, shells and agents. The user can accept it later.\n");
	list_limits(text, plan->policy);
	text_put(
		text,
		"\nThese rules can't be changed from here. If you need more, ask the user to run\n"
		"hutch again with --read PATH, --write PATH, --env NAME, --allow HOST or a higher\n"
		"limit.\n");
	text_put(
		text,
		plan->lasting.folder || (policy_tier(plan->policy)->has_namespaces &&
					 !policy_tier(plan->policy)->has_guest)
			? "With 'hutch update', they can allow a host or publish a port while you work.\n"
			: "");
}

void plan_guide(struct plan *plan)
{
	AUTO_TEXT struct text text = { 0 };
	plan_write_guide(plan, &plan->layout, &plan->guarded, &text);
	plan_set_file(plan, PLAN_GUIDE_FOLDER "/README", &text);
	plan_inherit_guide(plan, text_string(&text));
}
