/* --hide, and whatever else no grant may show. */
#include "base/expand.h"
#include "plan/core/builder.h"
#include "policy/paths.h"

static const char *const KERNEL_FOLDERS[] = { "/proc", "/dev", "/sys" };

bool plan_is_kernel_path(const char *path)
{
	for (size_t i = 0; i < COUNT_OF(KERNEL_FOLDERS); i++)
		if (path_within(path, KERNEL_FOLDERS[i]))
			return !path_within(path, "/dev/shm");
	return false;
}

int plan_hide(struct plan *plan, const struct resolved *target, struct origin origin,
	      struct error *err)
{
	if (plan_is_kernel_path(target->path) || same(target->path, "/"))
		return refuse(err, "the sandbox has its own %s, which can't be hidden",
			      target->path);
	if (plan->workspace && path_within(plan->workspace, target->path))
		return refuse(err,
			      "%s holds the workspace; to run without one, pass --no-workspace",
			      target->path);

	strings_add(&plan->pool, &plan->draft->hidden, target->path);
	plan_add_guard(plan, (struct guard){ STEP_DENY, target->path, .origin = origin });
	plan_pin_links(plan, target, origin);
	return 0;
}

bool plan_is_hidden(const struct plan *plan, const struct resolved *route)
{
	const struct strings *hidden = &plan->draft->hidden;
	return path_holder(route->path, hidden) || resolved_link_in(route, hidden);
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
		folder = path_within(path, plan->host.home) && typed[0] == '~' ? plan->host.home
									       : plan->host.cwd;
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

static int add_hide(struct plan *plan, const char *typed, struct error *err)
{
	struct strings matches = { 0 };
	if (find_all_hides(plan, typed, &matches, err) < 0)
		return err->code;
	if (matches.count == 0 && !expand_has_pattern(typed) && !plan->lasting.folder)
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
		if (plan_hide(plan, &target, FROM_HIDE, err) < 0)
			return err->code;
	}
	return 0;
}

int plan_hides(struct plan *plan, struct error *err)
{
	const struct strings *hides = &plan->policy->hides;
	for (size_t i = 0; i < hides->count; i++)
		if (add_hide(plan, hides->items[i], err) < 0)
			return error_prefix(err, "--hide %s", hides->items[i]);
	return 0;
}
