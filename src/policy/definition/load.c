#include "policy/definition/load.h"

#include <unistd.h>

#include "base/expand.h"
#include "base/path.h"
#include "policy/definition/aws.h"
#include "policy/definition/from.h"
#include "policy/definition/lend.h"
#include "policy/definition/merge.h"
#include "policy/definition/profile.h"
#include "policy/definition/srt/srt.h"
#include "policy/definition/trust.h"
#include "policy/definition/variables.h"
#include "policy/paths.h"

struct loader {
	struct policy *policy;
	struct pool *pool; /* the policy's */
	struct command_line line;
	struct policy flags; /* what the command line says by itself */
	struct source user, profile, project, srt;
	const char *profile_origin;
	struct setting_list all;
	struct setting_list from; /* what --from brings */
	bool is_lasting;
	const char *workspace;   /* resolved; or NULL */
	struct strings writable; /* in this run, or in an earlier one from this folder */
};

/* It goes on after an error, so that --result can record the first. */
static int read_flags(struct loader *in, const char *const *words, struct front_switches *front,
		      struct error *err)
{
	int status = options_split(in->pool, words, front, &in->line, err);
	for (size_t i = 0; i < in->line.settings.count; i++) {
		const struct setting *setting = &in->line.settings.items[i];
		struct error later;
		if (!setting->is_off && !setting_names_a_source(setting) &&
		    options_apply(&in->flags, setting, status < 0 ? &later : err) < 0)
			status = err->code;
	}
	return status;
}

static void notice(struct loader *in, const char *text)
{
	strings_add(in->pool, &in->policy->notices, text);
}

/* A guard that is silently unread is worse than none. */
static void warn_of_misnamed(struct loader *in, const char *folder, const char *name)
{
	const char *path = path_join(in->pool, folder, name);
	if (access(path, F_OK) == 0)
		notice(in, pool_printf(in->pool, "%s is not read. Name it " DEFINITION_FILE_NAME,
				       path));
}

static int read_named(struct loader *in, const struct setting *flag, struct source *source,
		      struct error *err)
{
	const char *path;
	if (source_locate(in->pool, &in->flags, flag->value, &path, err) < 0)
		return error_prefix(err, "--%s %s", flag->option->name, flag->value);
	if (source_read_projects(in->pool, path, source, err) < 0)
		return err->code;
	return source->name ? 0 : fail(err, -ENOENT, "read %s", path);
}

static int read_project(struct loader *in, struct error *err)
{
	const struct setting *config = merge_find(&in->line.settings, "config");
	const char *path, *folder = paths_cwd(in->pool);
	if (config && same(config->value, "none"))
		return 0;
	if (config)
		return read_named(in, config, &in->project, err);

	if (in->flags.workspace &&
	    source_locate(in->pool, &in->flags, in->flags.workspace, &folder, err) < 0)
		return error_prefix(err, "the workspace");
	if (!folder)
		return 0;
	path = source_find_projects(in->pool, folder);
	if (source_read_projects(in->pool, path, &in->project, err) < 0)
		return err->code;
	if (!in->project.name)
		warn_of_misnamed(in, folder, "hutch.yml");
	return 0;
}

static int mention_profile(struct loader *in)
{
	const char *name = profile_for_program(in->pool, in->line.command.items[0]);
	if (name)
		notice(in,
		       pool_printf(
			       in->pool,
			       "profile %s is not applied, since the command %s. To apply it: --profile %s. To do without: --profile none",
			       name, in->line.has_dashes ? "follows --" : "is a path", name));
	return 0;
}

static int read_profile(struct loader *in, struct error *err)
{
	const struct setting *named = merge_find(&in->line.settings, "profile");
	if (!named)
		named = merge_find(&in->project.settings, "profile");
	if (!named)
		named = merge_find(&in->user.settings, "profile");
	if (!named && in->line.command.count == 0)
		return 0;
	if (!named && (in->line.has_dashes || strchr(in->line.command.items[0], '/')))
		return mention_profile(in);

	const char *name = named ? named->value : in->line.command.items[0];
	if (same(name, "none"))
		return 0;
	if (profile_read(in->pool, name, &in->profile, err) < 0)
		return err->code;
	if (named && !in->profile.name) {
		profile_refuse_unknown(name, err);
		return error_prefix(err, "%s", named->origin ?: "--profile");
	}
	if (in->profile.name) {
		in->policy->profile = name;
		in->profile_origin = pool_printf(in->pool, "profile %s", name);
	}
	return 0;
}

static void find_writable(struct loader *in)
{
	const char *cwd = paths_cwd(in->pool);
	if (paths_could_be_workspace(cwd, setting_real_path(in->pool, "~")))
		strings_add(in->pool, &in->writable, cwd);
	in->workspace = setting_list_workspace(in->pool, &in->all);
	if (in->workspace)
		strings_add(in->pool, &in->writable, in->workspace);
	setting_list_real_paths(in->pool, &in->all, "write", &in->writable);
}

static bool is_writable(const struct loader *in, const struct source *source)
{
	return source->name && source->place.path &&
	       (path_holder(source->place.path, &in->writable) ||
		resolved_link_in(&source->place, &in->writable));
}

/* A project that is shared, but not as the workspace, loses the guards that a workspace has. */
static bool drops_workspace_guards(const struct loader *in, const struct setting *setting)
{
	return setting_has_name(setting, "no-workspace") && !setting->is_off &&
	       (merge_find(&in->all, "read") || merge_find(&in->all, "write"));
}

static const char *trust_command(struct loader *in, const struct source *source)
{
	return same(source->name ?: "", DEFINITION_FILE_NAME)
		       ? "hutch trust"
		       : pool_printf(in->pool, "hutch trust %s", source->place.path);
}

static int refuse_grants(struct loader *in, const struct source *source,
			 const struct setting_list *grants, const char *why, struct error *err)
{
	const struct setting *first = grants->items;
	return refuse_as(
		err, ERROR_UNTRUSTED,
		"%s loosens the sandbox (%s: %.200s%s), and %s. To read and trust it: %s%s",
		first->origin, first->option->name, merge_brief_value(in->pool, first),
		grants->count > 1 ? pool_printf(in->pool, ", and %zu more", grants->count - 1) : "",
		why, trust_command(in, source),
		source == &in->project ? ". To run without it: --config none" : "");
}

static int check_trust(struct loader *in, const struct source *source,
		       const struct setting_list *below, struct error *err)
{
	struct trust_question question = { source, .below = below, .all = &in->all };
	for (size_t i = 0; i < source->settings.count; i++) {
		const struct setting *setting = &source->settings.items[i];
		if (merge_loosens(setting, below) || drops_workspace_guards(in, setting))
			setting_list_add(in->pool, &question.grants, *setting);
	}
	struct terms_difference difference;
	const char *doubt;
	enum trust_state state = trust_look_up(in->pool, &question, &difference, &doubt);
	if (pool_check(in->pool, err) < 0)
		return err->code;

	if (state != TRUST_GIVEN && question.grants.count > 0) {
		const char *why = state == TRUST_OUTDATED
					  ? "the file has changed since you trusted it"
					  : "you have not trusted this file";
		if (state == TRUST_NEVER_GIVEN && doubt)
			why = pool_printf(
				in->pool,
				"%s. This worktree takes no trust from the others, since %s", why,
				doubt);
		if (difference.new_grants.count == 0)
			why = pool_printf(in->pool, "its '%s' has changed since you trusted it",
					  difference.lost_guard);
		return refuse_grants(in, source,
				     difference.new_grants.count > 0 ? &difference.new_grants
								     : &question.grants,
				     why, err);
	}
	if (state == TRUST_OUTDATED && source->name)
		notice(in, pool_printf(in->pool,
				       "%s has changed since you trusted it, and may guard less. "
				       "To read it again: %s",
				       source->name, trust_command(in, source)));
	else if (state == TRUST_OUTDATED)
		notice(in, pool_printf(in->pool,
				       "%s, which you trusted, is gone, and so are its guards. If "
				       "that is right: hutch trust --forget",
				       source->place.path));
	return 0;
}

/* The user's own files need trust too, where this run's command could write them. */
static int check_all_trust(struct loader *in, struct error *err)
{
	struct setting_list below = { 0 };
	const struct source *sources[] = { &in->user, &in->profile, &in->project };
	for (size_t i = 0; i < COUNT_OF(sources); i++) {
		bool is_projects = sources[i] == &in->project && in->project.place.path;
		if ((is_projects || is_writable(in, sources[i])) &&
		    check_trust(in, sources[i], &below, err) < 0)
			return err->code;
		merge_settings(in->pool, &below, &sources[i]->settings);
	}
	return 0;
}

/* Else a command could take away the guards of the next run. A workspace's own is always kept. */
static void protect_source(struct loader *in, const struct source *source)
{
	if (is_writable(in, source) &&
	    !(in->workspace &&
	      same(source->place.path, path_join(in->pool, in->workspace, DEFINITION_FILE_NAME))))
		setting_list_add(in->pool, &in->all,
				 (struct setting){ option_find("protect"), source->place.path,
						   source->name, .source = SETTING_FROM_FILE });
}

/* A file serves many checkouts, and not each has all that it would hide. */
static bool hides_nothing(struct loader *in, const struct setting *setting)
{
	const char *path;
	struct stat st;
	if (setting->source == SETTING_FROM_FLAG || !setting_has_name(setting, "hide") ||
	    expand_has_pattern(setting->value) ||
	    paths_absolute(in->pool, setting->value, &path, &(struct error){ 0 }) < 0 ||
	    lstat(path, &st) == 0 || errno != ENOENT)
		return false;
	for (size_t i = 0; i < in->all.count; i++) {
		const struct setting *grant = &in->all.items[i];
		const char *colon = strstr(grant->value, ":/");
		if (grant->option->value == VALUE_GRANT && colon &&
		    path_within(path, path_clean(in->pool, colon + 1)))
			return false;
	}
	if (setting->source == SETTING_FROM_PROJECT)
		notice(in,
		       pool_printf(in->pool, "%s: there is no %s to hide", setting->origin, path));
	return true;
}

/* The user's own guards are for the project, wherever in it or outside it hutch is started. */
static void anchor_guards(struct loader *in)
{
	struct strings tops = { 0 };
	const char *cwd = paths_cwd(in->pool);
	if (in->workspace)
		strings_add(in->pool, &tops, in->workspace);
	paths_add_projects(in->pool, in->workspace ?: cwd, setting_real_path(in->pool, "~"), &tops);
	for (size_t i = 0, count = in->all.count; i < count; i++) {
		for (size_t j = 0; in->all.items[i].source != SETTING_FROM_FLAG && j < tops.count;
		     j++) {
			struct setting setting = in->all.items[i];
			if (setting.option->effect == EFFECT_TIGHTENS &&
			    !same(tops.items[j], cwd ?: "") &&
			    source_anchor(in->pool, &setting, tops.items[j]))
				setting_list_add(in->pool, &in->all, setting);
		}
	}
}

/* A path in a file may lead through a link that a sandbox has planted in the file's folder. */
static int check_links(struct loader *in, struct error *err)
{
	const struct source *project = &in->project;
	const char *folder = project->name ? path_parent(in->pool, project->place.path) : NULL;
	if (!folder || !paths_could_be_workspace(folder, setting_real_path(in->pool, "~")))
		return 0;
	struct policy suspect = { .workspace = folder };
	for (const struct setting *one = project->settings.items;
	     one < project->settings.items + project->settings.count; one++) {
		struct resolved place;
		if (one->option->effect == EFFECT_LOOSENS && !setting_has_name(one, "keep") &&
		    one->option->value != VALUE_TEXT && after_prefix(one->value, folder) &&
		    paths_resolve(in->pool, &suspect,
				  one->option->value == VALUE_GRANT
					  ? setting_grant_path(in->pool, one->value)
					  : one->value,
				  &place, err) == -EINVAL)
			return error_prefix(err, "%s: %s", one->origin, one->option->name);
	}
	return 0;
}

/* On a command line, the shell does this. */
static void expand_home(struct pool *pool, struct setting *setting)
{
	const char *equals = strchr(setting->value, '=');
	if (setting->source != SETTING_FROM_FLAG && setting_has_name(setting, "env") && equals &&
	    after_prefix(equals, "=~/"))
		setting->value = pool_printf(pool, "%.*s=%s%s", (int)(equals - setting->value),
					     setting->value, paths_home(pool), equals + 2);
}

/* Beside srt's settings, nothing is granted unasked. */
static int lend(struct loader *in, struct error *err)
{
	if (in->srt.name || !lend_may_apply(in->policy))
		return 0;
	find_writable(in);
	paths_add_projects(in->pool, in->workspace ?: paths_cwd(in->pool),
			   setting_real_path(in->pool, "~"), &in->writable);
	return lend_logins(in->policy, &in->writable, err);
}

static int apply_all(struct loader *in, struct error *err)
{
	for (size_t i = 0; i < in->all.count; i++) {
		struct setting *setting = &in->all.items[i];
		expand_home(in->pool, setting);
		if (!setting_names_a_source(setting) &&
		    (in->is_lasting || !hides_nothing(in, setting)) &&
		    options_apply(in->policy, setting, err) < 0)
			return err->code;
	}
	if (in->is_lasting && in->policy->name)
		return refuse_as(err, ERROR_USAGE,
				 "--name has no place here: the sandbox has its name already");
	const struct agent_login *login = in->policy->network.login;
	if (login && in->policy->keeps.count == 0)
		return refuse_as(err, ERROR_USAGE, "--login %s needs --keep '~/%s'", login->name,
				 login->folder);
	in->policy->command = in->line.command;
	return lend(in, err) ?: options_finish(in->policy, err);
}

/* Beside srt's settings, only what the command line names may grant anything. */
static int read_srt(struct loader *in, struct error *err)
{
	const struct setting_list *flags = &in->line.settings;
	const struct setting *flag = merge_find(flags, "srt-settings");
	if (!flag)
		return 0;
	for (const struct setting *other = flags->items; other < flag; other++)
		if (other->option == flag->option)
			return refuse(err, "--srt-settings is given twice. Keep one");

	srt_drop_grants(in->pool, &in->user, &in->policy->notices);
	if (!merge_find(flags, "profile"))
		srt_drop_grants(in->pool, &in->profile, &in->policy->notices);
	if (!merge_find(flags, "config"))
		srt_drop_grants(in->pool, &in->project, &in->policy->notices);
	in->srt.format = SOURCE_SRT;
	if (read_named(in, flag, &in->srt, err) < 0)
		return err->code;
	return check_trust(in, &in->srt, &(struct setting_list){ 0 }, err);
}

/* The project whose file is read is the source's. */
static int read_from_flag(struct loader *in, struct error *err)
{
	if (in->flags.from && from_find_settings(in->pool, in->flags.from, &in->from, err) < 0)
		return err->code;
	const struct setting *workspace = merge_find(&in->from, "workspace");
	if (workspace)
		in->flags.workspace = workspace->value;
	return 0;
}

static int merge_from(struct loader *in, struct error *err)
{
	const struct setting *from = merge_find(&in->all, "from");
	if (!from)
		return 0;
	if (!in->flags.from && from_find_settings(in->pool, from->value, &in->from, err) < 0)
		return error_prefix(err, "%s", from->origin);
	in->policy->from_settings = from_describe(in->pool, &in->from);
	return from_merge(in->pool, &in->from, &in->line.settings, in->is_lasting, &in->all, err);
}

static int load(struct loader *in, struct error *err)
{
	if (read_from_flag(in, err) < 0 ||
	    source_read_users(in->pool, DEFINITION_FILE_NAME, &in->user, err) < 0 ||
	    read_project(in, err) < 0 || read_profile(in, err) < 0 || read_srt(in, err) < 0)
		return err->code;

	if (!in->user.name)
		warn_of_misnamed(in, source_user_folder(in->pool), "config.yaml");

	const struct source *sources[] = { &in->user, &in->profile, &in->project };
	for (size_t i = 0; i < COUNT_OF(sources); i++)
		merge_settings(in->pool, &in->all, &sources[i]->settings);
	merge_settings(in->pool, &in->all, &in->line.settings);
	merge_finish(&in->all);
	if (merge_from(in, err) < 0) {
		/* A file that lacks trust is refused for that, whatever its source is like. */
		struct error untrusted;
		if (check_all_trust(in, &untrusted) < 0)
			*err = untrusted;
		return err->code;
	}
	in->srt.extras.is_lasting = in->is_lasting;
	if (in->srt.name &&
	    srt_translate(in->pool, &in->srt, &in->all, &in->policy->notices, err) < 0)
		return err->code;
	if (in->user.name || in->profile.name || in->project.name || in->srt.name)
		find_writable(in);
	if (check_all_trust(in, err) < 0 || check_links(in, err) < 0)
		return err->code;
	if (in->user.name || in->profile.name)
		anchor_guards(in);
	for (size_t i = 0; i < COUNT_OF(sources); i++)
		protect_source(in, sources[i]);
	protect_source(in, &in->srt);

	if (in->profile.name) {
		if (variables_resolve(in->pool, &in->flags, in->profile_origin, &in->all, err) < 0)
			return err->code;
		notice(in, profile_summary(in->pool, in->profile_origin, &in->all));
		const struct setting *key = merge_find(&in->profile.settings, "secret");
		if (in->is_lasting && key && !merge_find(&in->all, "secret"))
			notice(in,
			       "none of the profile's keys is set, so this sandbox has no secret, and --env would put a real key inside. To add one later, stop it, and: hutch update NAME --secret VAR@HOST");
	}
	aws_add_settings(in->pool, &in->flags, &in->all);
	return apply_all(in, err);
}

int definition_load(struct policy *policy, const char *const *words, struct front_switches *front,
		    struct error *err)
{
	struct loader in = { .policy = policy,
			     .pool = &policy->pool,
			     .is_lasting = front->is_lasting };
	int status = read_flags(&in, words, front, err);
	if (status == 0 && !front->help)
		status = load(&in, err);
	if (status < 0)
		*policy = (struct policy){ .pool = policy->pool,
					   .result_path = in.flags.result_path };
	policy_free(&in.flags);
	return status;
}
