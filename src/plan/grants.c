/* The workspace, --read, --write and --hide. */
#include "base/expand.h"
#include "base/fd.h"
#include "plan/core/builder.h"
#include "policy/paths.h"

/* Too broad to become the workspace just because hutch was started there. */
static const char *const NO_PROJECT[] = {
	"/usr", "/usr/bin", "/usr/sbin", "/usr/lib", "/usr/local", "/usr/local/bin",
	"/var", "/var/lib", "/run",      "/home",    "/opt",       NULL,
};

static const char *const KERNEL_FOLDERS[] = { "/proc", "/dev", "/sys" };

static bool is_kernel_path(const char *path)
{
	for (size_t i = 0; i < COUNT_OF(KERNEL_FOLDERS); i++)
		if (path_within(path, KERNEL_FOLDERS[i]))
			return !path_within(path, "/dev/shm");
	return false;
}

const char *plan_too_broad(const struct plan *plan, const char *path)
{
	const char *what = NULL;
	if (same(path, "/"))
		what = "the whole file system";
	else if (same(path, plan->real_home))
		what = "your home folder";
	else if (path_within(plan->real_home, path))
		what = "a folder that contains your home folder";
	else if (listed(NO_PROJECT, path) || path_within(path, "/etc") ||
		 path_within(path, "/boot"))
		what = "a system folder";
	return what;
}

static int refuse_default_workspace(const struct plan *plan, const char *path, struct error *err)
{
	const char *what = plan_too_broad(plan, path);
	if (!what)
		return 0;
	return refuse(
		err,
		"the workspace would be %s, %s. Run hutch in a project folder, or pass "
		"--no-workspace. To let the command read and change all of it: --workspace %s",
		path, what, path);
}

int plan_workspace(struct plan *plan, struct error *err)
{
	const struct policy *policy = plan->policy;
	plan->directory = plan->real_home;
	if (policy->no_workspace)
		return 0;

	struct resolved folder;
	if (paths_resolve(&plan->pool, policy, policy->workspace ? policy->workspace : ".", &folder,
			  err) < 0)
		return error_prefix(err, "the workspace");
	if (!S_ISDIR(folder.st.st_mode) || is_kernel_path(folder.path))
		return refuse(err, "%s can't be the workspace: it is not an ordinary folder",
			      folder.path);
	if (!policy->workspace && refuse_default_workspace(plan, folder.path, err) < 0)
		return err->code;

	plan->workspace = folder.path;
	plan->directory =
		plan->cwd && path_within(plan->cwd, folder.path) ? plan->cwd : folder.path;
	plan_add_share(plan, &folder,
		       (struct step){ .origin = "workspace",
				      .writable = true,
				      .requested = true,
				      .is_layered = policy->cow,
				      .as_owner = true });
	return 0;
}

static int check_grant(const struct resolved *source, const char *dest, bool writable,
		       struct error *err)
{
	if (S_ISSOCK(source->st.st_mode))
		return refuse(err, "%s is a socket, and host sockets stay out of reach",
			      source->path);
	if (!S_ISDIR(source->st.st_mode) && !S_ISREG(source->st.st_mode))
		return refuse(err, "%s is not a file or a folder", source->path);

	bool reads_sys = !writable && path_within(source->path, "/sys");
	if (is_kernel_path(source->path) && !reads_sys)
		return refuse(err, "%s belongs to the host's kernel, and can't be shared",
			      source->path);
	if ((is_kernel_path(dest) && !reads_sys) || same(dest, "/run") ||
	    path_within(dest, PLAN_GUIDE_FOLDER) || path_within(dest, PLAN_GIT_COPIES))
		return refuse(err, "the sandbox has its own %s; choose another DEST", dest);
	if (same(dest, "/") && !same(source->path, "/"))
		return refuse(err, "DEST can't be /");
	return 0;
}

static int add_grant(struct plan *plan, const struct grant *grant, struct error *err)
{
	struct resolved source;
	const char *dest = grant->dest ? path_clean(&plan->pool, grant->dest) : NULL;
	int status = paths_resolve(&plan->pool, plan->policy, grant->source, &source, err);
	if (status == -ENOENT && strchr(grant->source, ':'))
		return error_advise(err, "In PATH:DEST, DEST must be an absolute path");
	if (status == -ENOENT && grant->writable)
		return error_advise(err, "Create it first");
	if (status < 0 || check_grant(&source, dest ? dest : source.path, grant->writable, err) < 0)
		return err->code;

	const char *below_home = dest ? path_below(dest, plan->home) : NULL;
	if (below_home)
		dest = path_join(&plan->pool, plan->real_home, below_home);
	plan_add_share(plan, &source,
		       (struct step){ .path = dest,
				      .origin = grant_flag(grant),
				      .writable = grant->writable,
				      .requested = true,
				      .as_owner = !is_kernel_path(source.path) });
	return 0;
}

int plan_grants(struct plan *plan, struct error *err)
{
	for (size_t i = 0; i < plan->policy->grant_count; i++) {
		const struct grant *grant = &plan->policy->grants[i];
		if (add_grant(plan, grant, err) < 0)
			return error_prefix(err, "%s %s", grant_flag(grant), grant->source);
	}
	return 0;
}

/* A second way to the same files would lead past the layer. */
int plan_check_layers(struct plan *plan, struct error *err)
{
	const struct step *steps = plan->layout.steps;
	for (const struct step *step = steps; step < steps + plan->layout.count; step++) {
		for (size_t i = 0; step->requested && !step->is_layered && i < plan->layered.count;
		     i++) {
			const char *root = plan->layered.items[i];
			if (step->writable ? path_within(step->source, root) ||
						     path_within(root, step->source)
					   : same(step->path, root))
				return refuse(
					err,
					"%s %s overlaps %s, which --cow keeps in a layer. Leave out one of them",
					step->origin, step->source, root);
		}
	}

	if (plan->policy->cow && plan->repo.top &&
	    path_holder(plan->repo.common_dir, &plan->writable) &&
	    !path_holder(plan->repo.common_dir, &plan->layered))
		return refuse(err,
			      "--write holds the git folder %s, which --cow must keep in a layer",
			      plan->repo.common_dir);
	for (size_t i = 0; i < plan->layered.count; i++)
		if (path_holder(plan->layered.items[i], &plan->hidden))
			return refuse(err, "--hide holds %s, which --cow must keep in a layer",
				      plan->layered.items[i]);
	return 0;
}

int plan_hide(struct plan *plan, const struct resolved *target, const char *origin,
	      struct error *err)
{
	if (is_kernel_path(target->path) || same(target->path, "/"))
		return refuse(err, "the sandbox has its own %s, which can't be hidden",
			      target->path);
	if (plan->workspace && path_within(plan->workspace, target->path))
		return refuse(err,
			      "%s holds the workspace; to run without one, pass --no-workspace",
			      target->path);

	strings_add(&plan->pool, &plan->hidden, target->path);
	plan_add_guard(plan, (struct guard){ STEP_DENY, target->path, .origin = origin });
	plan_pin_links(plan, target, origin);
	return 0;
}

/* Adds what `pattern` names beneath `folder`: the name itself, and all that it matches. */
static int find_hides(struct plan *plan, const char *folder, const char *pattern,
		      struct strings *matches, struct error *err)
{
	if (gitrepo_has(&plan->pool, folder, pattern))
		strings_add(&plan->pool, matches, path_join(&plan->pool, folder, pattern));
	if (!expand_has_pattern(pattern))
		return 0;
	return expand_pattern(&plan->pool, folder, pattern, matches, err);
}

/* A path to hide may be spelled as the host sees it, or as the command does. */
static int find_all_hides(struct plan *plan, const char *typed, struct strings *matches,
			  struct error *err)
{
	const char *path, *folder = "/";
	if (paths_absolute(&plan->pool, typed, &path, err) < 0)
		return err->code;

	/* The folder that a pattern starts from may itself have brackets in its name. */
	if (typed[0] != '/')
		folder = path_within(path, plan->home) && typed[0] == '~' ? plan->home : plan->cwd;
	const char *pattern = folder ? path_below(path, folder) : NULL;
	int status = find_hides(plan, pattern ? folder : "/", pattern ? pattern : path + 1, matches,
				err);

	for (size_t i = 0; status == 0 && i < plan->layout.count; i++) {
		const struct step *step = &plan->layout.steps[i];
		if (step->kind == STEP_SHARE && !same(step->path, step->source) &&
		    (pattern = path_below(path, step->path)))
			status = find_hides(plan, step->source, pattern, matches, err);
	}
	return status;
}

int plan_add_hide(struct plan *plan, const char *typed, struct error *err)
{
	struct strings matches = { 0 };
	if (find_all_hides(plan, typed, &matches, err) < 0)
		return err->code;
	if (matches.count == 0 && !expand_has_pattern(typed) && !plan->lasting_folder)
		return refuse(err, "there is no such file or folder");
	if (matches.count == 0 && !expand_has_pattern(typed))
		plan_notice(
			plan,
			"--hide %s: nothing is there yet. Once there is, later commands won't see it",
			typed);
	else if (matches.count == 0)
		plan_notice(plan, "--hide %s matches nothing%s", typed,
			    strstr(typed, "**/") ? "" : " (to look in subfolders, start with **/)");

	for (size_t i = 0; i < matches.count; i++) {
		struct resolved target;
		int status = resolve_path(&plan->pool, matches.items[i], &target);
		if (status == -ENOENT || status == -ELOOP)
			continue;
		if (status < 0)
			return fail(err, status, "inspect %s", matches.items[i]);
		if (plan_hide(plan, &target, "--hide", err) < 0)
			return err->code;
	}
	return 0;
}

bool plan_is_shared(const struct plan *plan, const char *path)
{
	for (size_t i = 0; i < plan->layout.count; i++)
		if (plan->layout.steps[i].kind == STEP_SHARE &&
		    path_within(path, plan->layout.steps[i].source))
			return true;
	return false;
}

/* Only what exists can be hidden. Else the command could make the folder, and approve hosts in it.
 */
static int hide_own_state(struct plan *plan, struct error *err)
{
	struct resolved own;
	int status = resolve_path(&plan->pool, plan->state_folder, &own);
	if (status == -ENOENT && plan_is_shared(plan, own.path) && make_own_folder(own.path) == 0)
		status = resolve_path(&plan->pool, plan->state_folder, &own);
	if (status == 0)
		return plan_hide(plan, &own, "hutch's own state", err);
	if (path_holder(own.path, &plan->writable))
		strings_add(&plan->pool, &plan->absent, own.path);
	return 0;
}

int plan_hides(struct plan *plan, struct error *err)
{
	for (size_t i = 0; i < plan->policy->hides.count; i++)
		if (plan_add_hide(plan, plan->policy->hides.items[i], err) < 0)
			return error_prefix(err, "--hide %s", plan->policy->hides.items[i]);

	bool was_surveying = plan->is_surveying;
	plan->is_surveying = false;
	int status = hide_own_state(plan, err);
	plan->is_surveying = was_surveying;
	return status;
}
