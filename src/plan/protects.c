/* --protect */
#include "plan/parts.h"
#include "policy/options.h"
#include "policy/paths.h"

/* srt keeps such a path from being made at all. The nearest that we come is to set it aside. */
static bool is_from_srt(const struct policy *policy, const char *typed)
{
	for (size_t i = 0; i < policy->settings.count; i++) {
		const struct setting *setting = &policy->settings.items[i];
		if (setting->source == SETTING_FROM_SRT && same(setting->value, typed) &&
		    same(setting->option->name, "protect"))
			return true;
	}
	return false;
}

static int add_protect(struct plan *plan, const char *typed, struct strings *missing,
		       struct error *err)
{
	const char *path;
	struct resolved target;
	if (paths_absolute(&plan->pool, typed, &path, err) < 0)
		return err->code;
	bool is_missing = resolve_path(&plan->pool, path, &target) < 0;
	if (is_missing && strchr(typed, '*'))
		return refuse(err, "it takes no glob. Name each path");
	if (!is_missing && plan->workspace && path_within(plan->workspace, target.path))
		return refuse(err,
			      "%s holds the workspace. To share that read-only, use "
			      "--no-workspace and --read",
			      target.path);
	if (is_missing && path_holder(target.path, &plan->writable)) {
		strings_add(&plan->pool, missing, typed);
		if (is_from_srt(plan->policy, typed))
			strings_add(&plan->pool, &plan->draft->absent, target.path);
	}
	plan_protect(plan, path, FROM_PROTECT);
	return 0;
}

static void tell_of_missing(struct plan *plan, const struct strings *missing)
{
	AUTO_TEXT struct text list = { 0 };
	for (size_t i = 0; i < missing->count; i++) {
		const char *typed = missing->items[i];
		const char *below = plan->host.cwd && missing->count > 1
					    ? path_below(typed, plan->host.cwd)
					    : NULL;
		text_printf(&list, "%s%s", i > 0 ? ", " : "", below ?: typed);
	}
	if (missing->count > 0)
		plan_notice(plan, "--protect %s: nothing is there yet, so %s can be created",
			    text_string(&list), missing->count > 1 ? "they" : "it");
}

int plan_protects(struct plan *plan, struct error *err)
{
	const struct strings *paths = &plan->policy->protects;
	struct strings missing = { 0 };
	for (size_t i = 0; i < paths->count; i++)
		if (add_protect(plan, paths->items[i], &missing, err) < 0)
			return error_prefix(err, "--protect %s", paths->items[i]);
	tell_of_missing(plan, &missing);
	return 0;
}

static bool is_written_within(const struct plan *plan, const char *path, const char *folder)
{
	for (size_t i = 0; i < plan->layout.count; i++) {
		const struct step *step = &plan->layout.steps[i];
		if (step->requested && step_is_writable_share(step) &&
		    path_within(path, step->source) && path_within(step->source, folder))
			return true;
	}
	return false;
}

/* The innermost option decides. At one path, --read beats --write, and that beats --protect. */
bool plan_was_asked_to_keep(struct plan *plan, const char *path)
{
	const char *holder = "/";
	bool is_kept = false;
	for (size_t i = 0; i < plan->layout.count; i++) {
		const struct step *step = &plan->layout.steps[i];
		if (step->kind != STEP_SHARE || !path_within(path, step->source) ||
		    !(step->requested || step->writable) || !path_within(step->source, holder))
			continue;
		is_kept = !step->writable || (is_kept && same(holder, step->source));
		holder = step->source;
	}
	for (size_t i = 0; !is_kept && i < plan->policy->protects.count; i++) {
		const char *absolute;
		struct resolved target;
		is_kept = paths_absolute(&plan->pool, plan->policy->protects.items[i], &absolute,
					 &(struct error){ 0 }) == 0 &&
			  resolve_path(&plan->pool, absolute, &target) == 0 &&
			  path_within(path, target.path) &&
			  !is_written_within(plan, path, target.path);
	}
	return is_kept;
}
