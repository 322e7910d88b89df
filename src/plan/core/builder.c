#include "plan/core/builder.h"

#include "base/dir.h"
#include "policy/paths.h"

void layout_add(struct pool *pool, struct layout *layout, struct step step)
{
	struct step *steps = pool_grow(pool, layout->steps, layout->count, sizeof(step));
	if (!steps)
		return;
	step.is_dir |= step.kind < STEP_SHARE;
	steps[layout->count++] = step;
	layout->steps = steps;
}

void plan_add(struct plan *plan, struct step step)
{
	layout_add(&plan->pool, &plan->layout, step);
}

void plan_add_file(struct plan *plan, const char *path, const char *text, struct origin origin)
{
	plan_add(plan, (struct step){ STEP_FILE, path, .text = text, .origin = origin });
}

void plan_set_file(struct plan *plan, const char *path, const struct text *content)
{
	for (size_t i = 0; i < plan->layout.count; i++) {
		struct step *step = &plan->layout.steps[i];
		if (step->kind == STEP_FILE && same(step->path, path)) {
			step->text = pool_text(&plan->pool, content);
			step->size = content->size;
		}
	}
}

void plan_configure_broker(struct plan *plan, enum broker_setting setting, const char *value)
{
	strings_add(&plan->pool, &plan->broker.lists[setting], value);
}

void plan_add_links(struct plan *plan, const struct resolved *route, struct origin origin)
{
	for (size_t i = 0; i < route->links.count && i < route->targets.count; i++)
		plan_add(plan, (struct step){ STEP_LINK, route->links.items[i],
					      .text = route->targets.items[i], .origin = origin });
}

void plan_add_share(struct plan *plan, const struct resolved *source, struct step how)
{
	if (!how.path) {
		how.path = source->path;
		plan_add_links(plan, source, how.origin);
	}
	how.kind = STEP_SHARE;
	how.source = source->path;
	how.is_dir = S_ISDIR(source->st.st_mode);
	how.dev = source->st.st_dev;
	how.ino = source->st.st_ino;
	how.uid = source->st.st_uid;
	how.gid = source->st.st_gid;
	plan_add(plan, how);
	if (how.is_layered)
		strings_add(&plan->pool, &plan->layered, source->path);
	if (how.writable)
		strings_add_new(&plan->pool, &plan->writable, source->path);
}

void plan_add_guard(struct plan *plan, struct guard guard)
{
	struct guard *guards = pool_grow(&plan->pool, plan->guarded.guards,
					 plan->guarded.guard_count, sizeof(guard));
	if (!guards)
		return;
	guard.is_surveyed = plan->draft->is_surveying;
	guards[plan->guarded.guard_count++] = guard;
	plan->guarded.guards = guards;
}

struct guard guarded_add_private_copy(struct pool *pool, struct guarded *guarded,
				      struct layout *layout, struct guard guard)
{
	const char *inside = pool_printf(pool, PLAN_GIT_COPIES "/%s",
					 plan_digest(pool, &(struct strings){ &guard.path, 1 }));
	struct private_copy *copies =
		pool_grow(pool, guarded->privates, guarded->private_count, sizeof(*copies));
	if (copies && inside[0]) {
		copies[guarded->private_count++] =
			(struct private_copy){ guard.path, inside + 1, guard.text,
					       guard.origin.kind == ORIGIN_ANSWERS };
		guarded->privates = copies;
	}
	layout_add(pool, layout,
		   (struct step){ STEP_FILE, inside, .text = guard.text, .origin = FROM_GIT });
	return (struct guard){ STEP_REDIRECT, guard.path, guard.origin, inside };
}

void plan_resume_config(struct plan *plan, const struct config_copy *copy, const char *text)
{
	AUTO_TEXT struct text content = { 0 };
	text_put(&content, text);
	plan_set_file(plan, path_join(&plan->pool, "/", copy->scratch_path), &content);
}

void plan_pin_links(struct plan *plan, const struct resolved *route, struct origin origin)
{
	for (size_t i = 0; i < route->links.count; i++)
		if (path_holder(route->links.items[i], &plan->writable))
			plan_add_guard(plan, (struct guard){ STEP_PIN, route->links.items[i],
							     .origin = origin });
}

/* Returns the resolved path if it is a folder that is now protected. */
static const char *protect_one(struct plan *plan, const char *path, struct origin origin)
{
	struct resolved target;
	int status = resolve_path(&plan->pool, path, &target);
	plan_pin_links(plan, &target, origin);
	if (!path_holder(target.path, &plan->writable))
		return NULL;
	if (status < 0) {
		strings_add(&plan->pool,
			    origin.kind == ORIGIN_PROTECT ? &plan->guarded.missing
							  : &plan->draft->absent,
			    target.path);
		return NULL;
	}
	plan_add_guard(plan, (struct guard){ STEP_PROTECT, target.path, .origin = origin });
	return S_ISDIR(target.st.st_mode) ? target.path : NULL;
}

void plan_protect(struct plan *plan, const char *path, struct origin origin)
{
	const char *folder = protect_one(plan, path, origin);
	if (!folder)
		return;

	/* A hook is often a link to a script in the working tree. */
	AUTO_DIR struct dir dir;
	dir_open(&dir, AT_FDCWD, folder);
	for (const char *name;
	     (name = dir_next(&dir)) && plan->guarded.guard_count <= PLAN_STEPS_MAX;)
		if (dir.type == DT_LNK)
			protect_one(plan, path_join(&plan->pool, folder, name), origin);
	pool_note(&plan->pool, dir.error, folder);
}

void plan_notice(struct plan *plan, const char *format, ...)
{
	va_list args;
	va_start(args, format);
	strings_add_new(&plan->pool, &plan->notices, pool_vprintf(&plan->pool, format, args));
	va_end(args);
}

const char *plan_xdg_folder(struct plan *plan, const char *variable, const char *fallback)
{
	return paths_xdg_folder(&plan->pool, plan->host.real_home, variable, fallback);
}
