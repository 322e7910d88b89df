#include "plan/sketch.h"

#include "plan/core/builder.h"
#include "plan/shared_files.h"
#include "plan/stages.h"

static const char *const NO_VARIABLES[] = { NULL };

bool sketch_suits(const struct policy *policy)
{
	return policy->tier == TIER_PROCESS && !network_is_used(&policy->network) && !policy->cow &&
	       !policy->image && !policy->sudo && policy->setup.count == 0 &&
	       policy->keeps.count == 0 && !policy->from;
}

/* Someone could remove or move its mount point on the host, and the plan would not show that. */
static bool lies_loose(const struct step *step)
{
	return step->past_host && !step_is_cover(step) &&
	       !(step->kind == STEP_SHARE && same(step->path, step->source));
}

static int put(struct shared_writer *sketch, const struct plan *plan, struct error *err)
{
	for (size_t i = 0; i < plan->layout.count; i++)
		if (lies_loose(&plan->layout.steps[i]))
			return refuse(err, "%s can't be mounted ahead", plan->layout.steps[i].path);
	const struct init_config config = { .layout = plan->layout,
					    .envp = NO_VARIABLES,
					    .directory = plan->directory };
	return shared_put_config(sketch, &config, err);
}

int sketch_draw(struct shared_writer *sketch, const struct policy *policy, struct error *err)
{
	if (!sketch_suits(policy))
		return refuse(err, "such a sandbox can't be built ahead");
	struct plan plan;
	int status = plan_begin(&plan, policy, err) ?: plan_base(&plan, err);
	if (status == 0)
		status = plan_complete(&plan, err) ?: put(sketch, &plan, err);
	plan_free(&plan);
	return status;
}

int sketch_follow(struct plan *plan, const struct shared *sketch, struct error *err)
{
	const struct layout *layout = &sketch->config.layout;
	plan->directory = sketch->config.directory;
	plan->env = (struct strings){ (const char **)NO_VARIABLES };

	/* Other sandboxes follow it too, and each names a layer of its own in the steps. */
	plan->layout = *layout;
	plan->layout.steps = NULL;
	plan->layout.count = 0;
	plan->layout.keeps_base = false; /* all is known at once */
	for (size_t i = 0; i < layout->count; i++)
		layout_add(&plan->pool, &plan->layout, layout->steps[i]);
	return pool_check(&plan->pool, err);
}

static bool is_same_text(const char *a, const char *b)
{
	return a && b ? same(a, b) : a == b;
}

static bool is_same_list(const char *const *a, const char *const *b)
{
	while (a && b && *a && is_same_text(*a, *b)) {
		a++;
		b++;
	}
	return a && b ? !*a && !*b : a == b;
}

/* They lie side by side. */
static bool has_same_flags(const struct step *a, const struct step *b)
{
	size_t first = offsetof(struct step, writable), last = offsetof(struct step, is_over_host);
	return memcmp((const char *)a + first, (const char *)b + first, last + 1 - first) == 0;
}

static bool is_guide(const struct step *step)
{
	return step->kind == STEP_FILE && same(step->path, PLAN_GUIDE_FOLDER "/README");
}

static bool has_same_text(const struct step *a, const struct step *b)
{
	if (a->size > 0 || b->size > 0)
		return a->size == b->size && memcmp(a->text, b->text, a->size) == 0;
	return is_same_text(a->text, b->text);
}

/* Only a cache has a layer here, and the fresh plan has yet to name that. */
static bool is_same_step(const struct step *a, const struct step *b)
{
	return a->kind == b->kind && same(a->path, b->path) && is_same_text(a->source, b->source) &&
	       (is_guide(a) || has_same_text(a, b)) && a->origin.kind == b->origin.kind &&
	       has_same_flags(a, b) && is_same_list(a->lowers, b->lowers) &&
	       is_same_list(a->omitted, b->omitted) && a->outer == b->outer && a->dev == b->dev &&
	       a->ino == b->ino && a->uid == b->uid && a->gid == b->gid;
}

static bool is_same_layout(const struct layout *a, const struct layout *b)
{
	for (size_t i = 0; a->count == b->count && i < a->count; i++)
		if (!is_same_step(&a->steps[i], &b->steps[i]))
			return false;
	return a->count == b->count && a->temp_bytes == b->temp_bytes &&
	       a->is_nested == b->is_nested;
}

static bool is_same_identity(const struct identity *a, const struct identity *b)
{
	return a->by_root == b->by_root && a->uid == b->uid && a->host_uid == b->host_uid &&
	       a->gid == b->gid && a->host_gid == b->host_gid;
}

bool sketch_matches(const struct plan *followed, const struct plan *fresh)
{
	return is_same_layout(&followed->layout, &fresh->layout) &&
	       is_same_identity(&followed->identity, &fresh->identity) &&
	       plan_writes_to_disk(followed) == plan_writes_to_disk(fresh) &&
	       plan_takes_saves(followed) == plan_takes_saves(fresh);
}

const struct step *sketch_other_guide(const struct plan *followed, const struct plan *fresh)
{
	for (size_t i = 0; i < fresh->layout.count; i++) {
		const struct step *step = &fresh->layout.steps[i];
		if (is_guide(step) && !has_same_text(step, &followed->layout.steps[i]))
			return step;
	}
	return NULL;
}
