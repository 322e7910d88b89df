#include "policy/options.h"

#include <ctype.h>

#include "base/suggest.h"
#include "net/rules/registry.h"
#include "net/rules/ssh.h"
#include "policy/envfile.h"
#include "policy/inherit.h"
#include "policy/name.h"

#define YEAR_MS (UINT64_C(365) * 86400 * 1000)

static int set_workspace(struct policy *policy, const struct option_spec *option, const char *value,
			 struct error *err)
{
	if (option->argument)
		policy->workspace = value;
	else
		policy->no_workspace = true;
	if (policy->workspace && policy->no_workspace)
		return refuse(err, "give --workspace or --no-workspace, not both");
	return 0;
}

static int set_cow(struct policy *policy, const struct option_spec *option, const char *value,
		   struct error *err)
{
	if (option->argument)
		return name_check(policy->name = value, err);
	policy->cow = true;
	policy->cow_copies |= same(option->name, "cow-copy");
	return 0;
}

static int set_from(struct policy *policy, const struct option_spec *option, const char *value,
		    struct error *err)
{
	(void)option;
	const char *at = strchr(policy->from = value, '@');
	return name_check(pool_copy(&policy->pool, value, strcspn(value, "@")), err)
		       ?: at ? name_check(at + 1, err)
			     : 0;
}

static int add_grant(struct policy *policy, const struct option_spec *option, const char *value,
		     struct error *err)
{
	if (policy->grant_count >= POLICY_GRANTS_MAX)
		return refuse(err, "more than %d paths are shared; share their folder instead",
			      POLICY_GRANTS_MAX);

	/* DEST is absolute, so only ":/" parts the two, and a path may hold other colons. */
	struct grant grant = { .source = value, .writable = same(option->name, "write") };
	grant.is_socket = same(option->name, "socket");
	const char *colon = strstr(value, ":/");
	if (grant.is_socket && (after_prefix(value, "unix:") || strstr(value, "://")))
		return refuse(err, "'%s' is a URL. Give the socket's path alone", value);
	if (colon == value)
		return refuse(err, "'%s' has no path before the colon", value);
	if (colon) {
		grant.source = pool_copy(&policy->pool, value, (size_t)(colon - value));
		grant.dest = colon + 1;
		if (ends_with(grant.dest, ":ro") || ends_with(grant.dest, ":rw"))
			return refuse(err, "'%s' ends in a mode; --read and --write set that",
				      value);
	}

	struct grant *grants =
		pool_grow(&policy->pool, policy->grants, policy->grant_count, sizeof(grant));
	if (!grants)
		return pool_check(&policy->pool, err);
	grants[policy->grant_count++] = grant;
	policy->grants = grants;
	return 0;
}

static int add_guard(struct policy *policy, const struct option_spec *option, const char *value,
		     struct error *err)
{
	strings_add(&policy->pool, same(option->name, "hide") ? &policy->hides : &policy->protects,
		    value);
	return pool_check(&policy->pool, err);
}

static int add_keep(struct policy *policy, const struct option_spec *option, const char *value,
		    struct error *err)
{
	(void)option;
	if (policy->keeps.count == POLICY_KEEPS_MAX)
		return refuse(err, "it is given more than %d times", POLICY_KEEPS_MAX);
	strings_add_new(&policy->pool, &policy->keeps, value);
	return pool_check(&policy->pool, err);
}

static int add_file(struct policy *policy, const struct option_spec *option, const char *value,
		    struct error *err)
{
	(void)option;
	if (!inherit_is_anchored(value) || !strchr(value, '='))
		return refuse(err, "write DEST=TEXT, where DEST is an absolute path");
	strings_add(&policy->pool, &policy->files, value);
	return pool_check(&policy->pool, err);
}

/* The plan finds it among the policy's settings. */
static int check_inherit(struct policy *policy, const struct option_spec *option, const char *value,
			 struct error *err)
{
	(void)option;
	return inherit_parse(&policy->pool, value, &(struct inherit){ 0 }, err);
}

static int set_root(struct policy *policy, const struct option_spec *option, const char *value,
		    struct error *err)
{
	if (same(option->name, "setup"))
		strings_add(&policy->pool, &policy->setup, value);
	else if (option->argument)
		policy->image = value;
	else
		policy->sudo = true;
	return pool_check(&policy->pool, err);
}

static int set_user(struct policy *policy, const struct option_spec *option, const char *value,
		    struct error *err)
{
	(void)option;
	if (!islower((unsigned char)value[0]) || strlen(value) > POLICY_USER_NAME_MAX ||
	    value[strspn(value, "abcdefghijklmnopqrstuvwxyz0123456789_-")])
		return refuse(err, "use up to %d small letters, digits, hyphens and underscores",
			      POLICY_USER_NAME_MAX);
	if (same(value, "root") || same(value, "nobody"))
		return refuse(err, "that is another account's name. To be root inside, use --sudo");
	policy->user = value;
	return 0;
}

static int set_tier(struct policy *policy, const struct option_spec *option, const char *value,
		    struct error *err)
{
	if (same(option->name, "isolation"))
		return tier_parse(value, &policy->tier, err);
	policy->emulates_vm = same(value, "tcg");
	return policy->emulates_vm || same(value, "kvm")
		       ? 0
		       : refuse(err, "'%.64s' is neither kvm nor tcg", value);
}

static int set_access(struct policy *policy, const struct option_spec *option, const char *value,
		      struct error *err)
{
	(void)value, (void)err;
	*(same(option->name, "gpu") ? &policy->gpu : &policy->nested) = true;
	return 0;
}

static int add_apparmor(struct policy *policy, const struct option_spec *option, const char *value,
			struct error *err)
{
	(void)option;
	size_t size = 0;
	while (isalnum((unsigned char)value[size]) || (value[size] && strchr("._-/", value[size])))
		size++;
	if (value[size] || size > POLICY_APPARMOR_NAME_MAX)
		return refuse(err, "a profile's name has up to %d letters, digits and '._-/'",
			      POLICY_APPARMOR_NAME_MAX);
	strings_add_new(&policy->pool, &policy->apparmor, value);
	return pool_check(&policy->pool, err);
}

static int add_env(struct policy *policy, const struct option_spec *option, const char *value,
		   struct error *err)
{
	(void)option;
	size_t size = strcspn(value, "=");
	if (!env_name_is_valid(value, size))
		return refuse(err, "'%.*s' is not a variable name", (int)min_u64(size, 64), value);
	strings_add(&policy->pool, &policy->env, value);
	return pool_check(&policy->pool, err);
}

static int add_env_file(struct policy *policy, const struct option_spec *option, const char *value,
			struct error *err)
{
	(void)option;
	strings_add(&policy->pool, &policy->env_files, value);
	return pool_check(&policy->pool, err);
}

static int set_limit(struct policy *policy, const struct option_spec *option, const char *text,
		     struct error *err)
{
	uint64_t value = LIMIT_NONE;
	if (!same(text, "none")) {
		if (units_parse(option->unit, text, &value, err) < 0)
			return err->code;
		if (value < option->least)
			return refuse(err, "'%s' is too small; the least is %s%s", text,
				      units_format(option->unit, option->least).text,
				      option->unit <= UNIT_RATE ? ". A bare number is bytes" : "");
		if (value > option->most)
			return refuse(err, "'%s' is too large; the most is %s", text,
				      units_format(option->unit, option->most).text);
	}
	policy->limits[option->limit] = value;
	return 0;
}

static int set_cwd(struct policy *policy, const struct option_spec *option, const char *value,
		   struct error *err)
{
	(void)option;
	policy->cwd = value;
	return pool_check(&policy->pool, err);
}

static int set_result(struct policy *policy, const struct option_spec *option, const char *value,
		      struct error *err)
{
	(void)option;
	policy->result_path = value;
	return pool_check(&policy->pool, err);
}

static int add_network(struct policy *policy, const struct option_spec *option, const char *value,
		       struct error *err)
{
	struct network_policy *network = &policy->network;
	if (network->flags.count == NETWORK_FLAGS_MAX)
		return refuse(err, "there are more than %d network options", NETWORK_FLAGS_MAX);
	strings_add(&policy->pool, &network->flags,
		    pool_printf(&policy->pool, "--%s%s%s", option->name,
				option->argument ? "=" : "", value));
	return option->read_network(&policy->pool, network, value, err);
}

/* definition_load() acts on these, and leaves them out of the policy. */
static int refuse_unloaded(struct policy *policy, const struct option_spec *option,
			   const char *value, struct error *err)
{
	(void)policy, (void)option, (void)value;
	return refuse(err, "no definition or profile is read here");
}

#define PLAIN(function) .apply = (function)
#define NETWORK(reader) .apply = add_network, .read_network = (reader)
#define LIMITS(which, in_unit, from, to)                                                           \
	.apply = set_limit, .effect = EFFECT_BY_AMOUNT, .limit = (which), .unit = (in_unit),       \
	.least = (from), .most = (to)

/* clang-format off */
const struct option_spec OPTIONS[] = {
	{ "workspace", "DIR", "Files", "the writable project folder (default: the current one)",
	  PLAIN(set_workspace), .value = VALUE_PATH },
	{ "no-workspace", NULL, "Files", "share no project folder",
	  PLAIN(set_workspace), .effect = EFFECT_TIGHTENS },
	{ "cwd", "DIR", "Files", "start the command in that folder inside",
	  PLAIN(set_cwd) },
	{ "read", "PATH[:DEST]", "Files", "share a host path read-only, at DEST if given",
	  PLAIN(add_grant), .is_list = true, .value = VALUE_GRANT },
	{ "write", "PATH[:DEST]", "Files", "share a host path writable, at DEST if given",
	  PLAIN(add_grant), .is_list = true, .value = VALUE_GRANT },
	{ "socket", "PATH[:DEST]", "Files", "share one Unix socket, at DEST if given",
	  PLAIN(add_grant), .is_list = true, .value = VALUE_GRANT },
	{ "hide", "PATH", "Files", "keep a path or glob out of reach; beats any grant",
	  PLAIN(add_guard), .is_list = true, .value = VALUE_PATTERN, .effect = EFFECT_TIGHTENS },
	{ "protect", "PATH", "Files", "keep a path read-only, though its folder is writable",
	  PLAIN(add_guard), .is_list = true, .value = VALUE_PATH, .effect = EFFECT_TIGHTENS },
	{ "keep", "DIR", "Files", "a private folder there that outlasts this project's runs",
	  PLAIN(add_keep), .is_list = true, .value = VALUE_PATH },
	{ "file", "DEST=TEXT", "Files", "put a file with that text there, inside only",
	  PLAIN(add_file), .is_list = true, .value = VALUE_PAIR },
	{ "inherit", "PATH[:DEST]", "Files", "bring settings along, without their secrets",
	  PLAIN(check_inherit), .is_list = true },
	{ "cow", NULL, "Files", "keep changes to the workspace in a layer, to review",
	  PLAIN(set_cow), .effect = EFFECT_TIGHTENS },
	{ "cow-copy", NULL, "Files", "the same, on a copy even where overlayfs could serve",
	  PLAIN(set_cow), .effect = EFFECT_TIGHTENS },
	{ "name", "NAME", "Files", "name that layer's sandbox, or go on with it",
	  PLAIN(set_cow) },
	{ "from", "NAME[@TAG]", "Files", "start from that sandbox's state, or a snapshot's",
	  PLAIN(set_from) },
	{ "image", "IMAGE", "Root", "a registry reference, OCI layout, archive or root folder",
	  PLAIN(set_root), .value = VALUE_IMAGE },
	{ "sudo", NULL, "Root", "a private, writable root, with sudo",
	  PLAIN(set_root) },
	{ "setup", "LINE", "Root", "a shell line that prepares the root; run once, as root",
	  PLAIN(set_root), .is_list = true, .value = VALUE_SCRIPT },
	{ "user", "NAME", "Root", "an account in /home/NAME, with none of your tools or settings",
	  PLAIN(set_user) },
	{ "isolation", "TIER", "Boundary", "process (the default), gvisor, vm, wasm or landlock",
	  PLAIN(set_tier) },
	{ "vm-accel", "kvm|tcg", "Boundary", "tcg emulates a VM: slow, and no hardware boundary",
	  PLAIN(set_tier) },
	{ "apparmor", "PROFILE", "Boundary", "confine the command by that loaded profile too",
	  PLAIN(add_apparmor), .is_list = true, .effect = EFFECT_TIGHTENS },
	{ "nested", NULL, "Boundary", "allow user namespaces inside, and give up Landlock",
	  PLAIN(set_access) },
	{ "gpu", NULL, "Boundary", "share the GPUs' devices and driver libraries",
	  PLAIN(set_access) },
	{ "env", "NAME[=VALUE]", "Environment", "pass a variable in, or set it",
	  PLAIN(add_env), .is_list = true, .value = VALUE_PAIR },
	{ "env-file", "FILE", "Environment", "set variables from NAME=VALUE lines",
	  PLAIN(add_env_file), .is_list = true, .value = VALUE_PATH },
	{ "allow", "RULE", "Network", "HOST[:PORT], *.HOST, a CIDR, @npm or 'GET HOST/path/*'",
	  NETWORK(network_read_allow), .is_list = true },
	{ "deny", "RULE", "Network", "the same forms; beats any --allow",
	  NETWORK(network_read_deny), .is_list = true, .effect = EFFECT_TIGHTENS },
	{ "add-host", "NAME=ADDR", "Network", "pin a name to an address; it still needs --allow",
	  NETWORK(network_read_pin), .is_list = true, .value = VALUE_PAIR },
	{ "secret", "VAR@HOST", "Network", "send $VAR to HOST alone; a placeholder stands inside",
	  NETWORK(network_read_secret), .is_list = true },
	{ "secret-from", "VAR=COMMAND", "Network", "take that secret from a command that runs outside",
	  NETWORK(network_read_source), .is_list = true, .value = VALUE_PAIR },
	{ "any-credential", "HOST", "Network", "let HOST take other credentials than its secret",
	  NETWORK(network_read_any_credential), .is_list = true },
	{ "push", "REPO[:BRANCHES]", "Network", "let git push only there: 'github.com/me/app:fix/*'",
	  NETWORK(network_read_push), .is_list = true },
	{ "ssh", "[USER@]HOST[:PORT]", "Network", "lend your ssh-agent for HOST, and to sign commits",
	  NETWORK(network_read_ssh), .is_list = true },
	{ "sign", NULL, "Network", "lend your ssh-agent only to sign commits and tags",
	  NETWORK(network_read_sign) },
	{ "no-credential", "HOST", "Network", "refuse credentials at HOST, though it has no secret",
	  NETWORK(network_read_no_credential), .is_list = true, .effect = EFFECT_TIGHTENS },
	{ "login", "AGENT", "Network", "keep that agent's login outside, and lend it; or none",
	  NETWORK(network_read_login) },
	{ "publish", "[[ADDR:]HOSTPORT:]PORT", "Network", "offer ports on your loopback; or auto, or none",
	  NETWORK(network_read_publish), .is_list = true },
	{ "host-port", "PORT", "Network", "offer a port of this machine's loopback inside",
	  NETWORK(network_read_host_port), .is_list = true },
	{ "ask", NULL, "Network", "hold other connections for 'hutch approve'",
	  NETWORK(network_read_ask) },
	{ "ask-timeout", "TIME", "Network", "how long a question waits (default: 60s)",
	  NETWORK(network_read_ask_timeout), .effect = EFFECT_TIGHTENS },
	{ "min-package-age", "TIME", "Network", "hold back npm and PyPI versions younger than this",
	  NETWORK(network_read_min_package_age), .effect = EFFECT_TIGHTENS },
	{ "memory", "SIZE", "Limits", "such as 512M (default: 75% of RAM)",
	  LIMITS(LIMIT_MEMORY, UNIT_BYTES, MIB, UNITS_VALUE_MAX) },
	{ "cpus", "N", "Limits", "processor cores, such as 1.5",
	  LIMITS(LIMIT_CPUS, UNIT_THOUSANDTHS, 10, 65536000) },
	{ "pids", "N", "Limits", "processes and threads at once (default: 4096)",
	  LIMITS(LIMIT_PIDS, UNIT_COUNT, 1, 4000000) },
	{ "disk", "SIZE", "Limits", "space to fill, such as 1G (default: all but a reserve)",
	  LIMITS(LIMIT_DISK, UNIT_BYTES, 4 * KIB, UNITS_VALUE_MAX) },
	{ "io-rate", "SIZE", "Limits", "disk bytes a second, each way, such as 50M",
	  LIMITS(LIMIT_IO_RATE, UNIT_RATE, 4 * KIB, UINT64_C(1) << 40) },
	{ "timeout", "TIME", "Limits", "wall-clock time, such as 60s or 1h30m",
	  LIMITS(LIMIT_TIMEOUT, UNIT_MILLISECONDS, 1, 10 * YEAR_MS) },
	{ "cpu-time", "TIME", "Limits", "processor time, such as 30s",
	  LIMITS(LIMIT_CPU_TIME, UNIT_MILLISECONDS, 1, 10 * YEAR_MS) },
	{ "result", "FILE", "Output", "write how the run ended, as JSON",
	  PLAIN(set_result), .value = VALUE_PATH },
	{ "config", "FILE", "Definition", "read this instead of hutch.yaml; or none",
	  PLAIN(refuse_unloaded), .value = VALUE_PATH, .is_flag_only = true },
	{ "srt-settings", "FILE", "Definition", "take the grants from sandbox-runtime's settings",
	  PLAIN(refuse_unloaded), .value = VALUE_PATH, .is_flag_only = true },
	{ "profile", "NAME", "Definition", "claude, codex, gemini, opencode, your own, or none",
	  PLAIN(refuse_unloaded) },
	{ 0 },
};
/* clang-format on */

const struct option_spec *option_for_limit(enum limit limit)
{
	const struct option_spec *option = OPTIONS;
	while (option->apply != set_limit || option->limit != limit)
		option++;
	return option;
}

const struct option_spec *option_find(const char *name)
{
	for (const struct option_spec *option = OPTIONS; name && option->name; option++)
		if (same(option->name, name))
			return option;
	return NULL;
}

const char *option_suggest(const char *typed, const char *extra)
{
	struct suggestion suggestion = { .typed = typed };
	for (const struct option_spec *option = OPTIONS; option->name; option++)
		suggestion_offer(&suggestion, option->name);
	suggestion_offer(&suggestion, extra);
	return suggestion.best;
}

static int refuse_unknown(const char *flag, struct error *err)
{
	const char *meant = option_suggest(flag + strspn(flag, "-"), "help");
	refuse(err, "unknown option %.64s", flag);
	if (meant)
		return error_advise(err, "Did you mean --%s?", meant);
	return error_advise(err, "--help lists the options");
}

const char *options_take_value(const char *const **words, const char *flag)
{
	const char *rest = after_prefix(**words, flag);
	bool is_long = flag[1] == '-';
	if (!rest || (is_long && rest[0] && rest[0] != '='))
		return NULL;
	if (rest[0])
		return rest + (rest[0] == '=');
	return (*words)[1] ? *++*words : "";
}

void setting_list_add(struct pool *pool, struct setting_list *list, struct setting setting)
{
	struct setting *items = pool_grow(pool, list->items, list->count, sizeof(setting));
	if (!items)
		return;
	items[list->count++] = setting;
	list->items = items;
}

/* Reads the option at *words, and its value, and moves past them. */
static int split_one(struct pool *pool, const char *const **words, struct setting_list *settings,
		     struct error *err)
{
	const char *word = *(*words)++;
	const char *equals = strchr(word, '=');
	const char *flag = pool_copy(pool, word, strcspn(word, "="));
	const struct option_spec *option = option_find(after_prefix(flag, "--"));
	if (!option)
		return refuse_unknown(flag, err);
	if (!option->argument && equals && !same(equals, "=false"))
		return refuse(err, "%s takes no value but false", flag);

	const char *value = equals && option->argument ? equals + 1 : "";
	if (option->argument && !equals && **words && !after_prefix(**words, "--"))
		value = *(*words)++;
	if (option->argument && value[0] == '\0')
		return refuse(err, "%s needs a value: %s %s", flag, flag, option->argument);

	setting_list_add(pool, settings,
			 (struct setting){ option, pool_string(pool, value),
					   .is_off = !option->argument && equals });
	return 0;
}

static bool parse_front(struct front_switches *front, const char *word)
{
	if (same(word, "--help") || same(word, "-h"))
		return front->help = true;
	if (front->takes_json && same(word, "--json"))
		return front->json = true;
	return false;
}

int options_split(struct pool *pool, const char *const *words, struct front_switches *front,
		  struct command_line *line, struct error *err)
{
	int status = 0;
	while (*words && (*words)[0] == '-' && !same(*words, "--")) {
		struct error later;
		if (parse_front(front, *words))
			words++;
		else if (status == 0)
			status = split_one(pool, &words, &line->settings, err);
		else
			split_one(pool, &words, &line->settings, &later);
	}
	line->has_dashes = *words && same(*words, "--");
	for (words += line->has_dashes; *words; words++)
		strings_add(pool, &line->command, pool_string(pool, *words));
	return status < 0 ? error_classify(err, ERROR_USAGE) : 0;
}

int options_apply(struct policy *policy, const struct setting *setting, struct error *err)
{
	const struct option_spec *option = setting->option;
	int status = setting->is_off ? refuse(err, "there is no definition here to override")
				     : option->apply(policy, option, setting->value, err);
	if (status < 0 && error_classify(err, ERROR_USAGE) < 0)
		return setting->origin ? error_prefix(err, "%s: %s", setting->origin, option->name)
				       : error_prefix(err, "--%s", option->name);
	/* A sandbox needs its source only once. */
	if (option->apply != set_from)
		strings_add(&policy->pool, &policy->words,
			    pool_printf(&policy->pool, "--%s%s%s", option->name,
					option->argument ? "=" : "", setting->value));
	setting_list_add(&policy->pool, &policy->settings, *setting);
	return 0;
}

/* Refuses the first option that the tier would have to ignore. */
static int check_tier(const struct policy *policy, struct error *err)
{
	for (size_t i = 0; i < policy->settings.count; i++) {
		const struct setting *setting = &policy->settings.items[i];
		const char *name = setting->option->name,
			   *reason = tier_find_gap(policy->tier, name);
		if (same(name, "vm-accel") && policy->tier != TIER_VM && !setting->origin)
			return refuse_as(err, ERROR_USAGE, "--vm-accel needs --isolation vm");
		if (!reason)
			continue;
		refuse_as(err, ERROR_UNSUPPORTED, "--isolation %s can't honour --%s: %s",
			  policy_tier(policy)->name, name, reason);
		return setting->origin ? error_prefix(err, "%s", setting->origin) : err->code;
	}
	return 0;
}

int options_finish(struct policy *policy, struct error *err)
{
	if (network_policy_finish(&policy->pool, &policy->network, err) < 0)
		return err->code;
	if (policy->name && !policy->cow)
		return refuse_as(
			err, ERROR_USAGE,
			"--name needs --cow. Without that, the command would change your real files");
	if (policy->cow && policy->no_workspace)
		return refuse_as(err, ERROR_USAGE, "--cow needs a workspace");
	for (size_t i = 0; policy->user && i < policy->words.count; i++)
		if (after_prefix(policy->words.items[i], "--inherit=") || policy->network.login)
			return refuse_as(
				err, ERROR_USAGE,
				"--user leaves your settings out, so it can't go with --inherit, --login or an agent's profile");
	return check_tier(policy, err) ?: pool_check(&policy->pool, err);
}

int options_parse(struct policy *policy, const char *const *words, struct front_switches *front,
		  struct error *err)
{
	struct command_line line = { 0 };
	int status = options_split(&policy->pool, words, front, &line, err);
	policy->command = line.command;
	for (size_t i = 0; i < line.settings.count; i++) {
		struct error later;
		if (status == 0)
			status = options_apply(policy, &line.settings.items[i], err);
		else
			options_apply(policy, &line.settings.items[i], &later);
	}
	return status < 0 ? status : options_finish(policy, err);
}
