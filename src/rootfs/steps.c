#include "rootfs/steps.h"

#include "base/accounts.h"
#include "base/fd.h"
#include "init/sudo.h"
#include "rootfs/system.h"

#define ROOT_PART "root"
#define USR_PART "usr"

static const char *setup_part(struct plan *plan, const char *part)
{
	return path_join(&plan->pool, plan->root.setup, part);
}

/* Returns the host's path of what the topmost lower has at that path inside; or NULL. */
static const char *look_up(struct plan *plan, const char *path, struct stat *st)
{
	struct pool *pool = &plan->pool;
	const struct rootfs *root = &plan->root;
	const char *in_usr = root->lends_usr ? path_below(path, "/usr") : NULL;
	struct strings places = { 0 };
	if (root->setup)
		strings_add(pool, &places,
			    path_join(pool, setup_part(plan, in_usr ? USR_PART : ROOT_PART),
				      in_usr ?: path + 1));
	if (in_usr)
		strings_add(pool, &places, path);
	for (size_t i = 0; !in_usr && i < root->lowers.count; i++)
		strings_add(pool, &places, path_join(pool, root->lowers.items[i], path + 1));
	for (size_t i = 0; i < places.count; i++)
		if (pool_note(pool, stat_exact(AT_FDCWD, places.items[i], st), places.items[i]) ==
		    0)
			return S_ISCHR(st->st_mode) ? NULL : places.items[i];
	return NULL;
}

mode_t plan_stack_mode(struct plan *plan, const char *path)
{
	struct stat st;
	return look_up(plan, path, &st) ? st.st_mode : 0;
}

static void add_stack(struct plan *plan, const char *path, const char *part,
		      const struct strings *shared)
{
	static const char *const NONE[] = { NULL };
	struct strings lowers = { 0 };
	if (plan->root.setup)
		strings_add(&plan->pool, &lowers, setup_part(plan, part));
	for (size_t i = 0; shared && i < shared->count; i++)
		strings_add(&plan->pool, &lowers, shared->items[i]);
	if (!shared && plan->root.usr_outline)
		strings_add(&plan->pool, &lowers,
			    path_join(&plan->pool, plan->root.usr_outline, part));
	const struct policy *policy = plan->policy;
	const char *flag = policy->sudo ? "--sudo" : "--setup";
	plan_add(plan, (struct step){ STEP_STACK, path, part,
				      .origin = FROM(policy->image ? "--image" : flag),
				      .writable = policy->sudo, .is_over_host = !shared,
				      .layer = plan->root.upper, .lowers = lowers.items ?: NONE });
}

void plan_stacks(struct plan *plan)
{
	add_stack(plan, "/", ROOT_PART, &plan->root.lowers);
	if (plan->root.lends_usr)
		add_stack(plan, "/usr", USR_PART, NULL);

	/* The sandbox's cgroup may be shown there once the stack is mounted. */
	plan_add(plan,
		 (struct step){ STEP_SEALED, "/sys", ROOT_PART "/sys", .origin = FROM_SYSTEM });
	plan_add(plan,
		 (struct step){ STEP_PRIVATE, "/run/lock", "tmp-lock", .origin = FROM_SYSTEM });
}

int plan_sudo(struct plan *plan, struct error *err)
{
	static const char *const LINKS[] = { "/usr/bin/sudo", "/usr/local/bin/sudo" };

	const char *path;
	struct resolved program;
	if (plan_find_helper(&plan->pool, &plan->writable, SUDO_PROGRAM, &path, err) < 0)
		return error_prefix(err, "--sudo");
	resolve_path(&plan->pool, path, &program);
	if (path_holder(path, &plan->draft->hidden))
		return refuse(err, "--sudo needs %s, which is hidden", path);
	plan_add_share(
		plan, &program,
		(struct step){ .path = SUDO_PATH, .origin = FROM("--sudo"), .as_owner = true });
	plan_add_file(plan, SUDO_NAMESPACE_PATH, "", FROM_SYSTEM);
	if (plan->root.usr_outline)
		plan_add_file(plan, SUDO_COPY_UP_PATH, "", FROM_SYSTEM);
	for (size_t i = 0; i < COUNT_OF(LINKS); i++)
		if (S_ISDIR(plan_stack_mode(plan, path_parent(&plan->pool, LINKS[i]))))
			plan_add(plan, (struct step){ STEP_LINK, LINKS[i], .text = SUDO_PATH,
						      .origin = FROM_SYSTEM });

	/* Images often forbid packages to start their services. */
	if (plan_stack_mode(plan, "/usr/sbin/invoke-rc.d"))
		plan_add(plan, (struct step){ STEP_FILE, PLAN_SERVICE_POLICY,
					      .text = "#!/bin/sh\nexit 0\n", .origin = FROM_SYSTEM,
					      .is_program = true });
	return 0;
}

/* A node hides what the lowers have in its place, and a system can't do without its own. */
int plan_settle_in_stack(struct plan *plan, const struct step *step, struct error *err)
{
	if (step->origin.kind == ORIGIN_SYSTEM || step->origin.kind == ORIGIN_GIT_FILE ||
	    !(plan_is_system_path(step->path) || path_within(step->path, "/etc")))
		return 1;
	if (step->kind == STEP_LINK && plan_stack_mode(plan, step->path))
		return 0;
	for (const char *at = step->path; !same(at, "/"); at = path_parent(&plan->pool, at)) {
		mode_t mode = plan_stack_mode(plan, at);
		if (!mode || S_ISDIR(mode) || (at == step->path && !step->is_dir))
			continue;
		return !step->requested
			       ? 0
			       : refuse(err,
					"%s %s: inside the sandbox, %s is not a folder. Choose another DEST",
					step->origin.label, step->source, at);
	}
	return 1;
}

const char *plan_stack_accounts(struct plan *plan, const char *path, const char *ours, unsigned id)
{
	struct stat st;
	AUTO_TEXT struct text theirs = { 0 }, all = { 0 };
	const char *file = look_up(plan, path, &st);
	if (!file || !(st.st_mode & S_IROTH) ||
	    read_exact(AT_FDCWD, file, ACCOUNTS_BYTES_MAX, &theirs) < 0)
		return NULL;
	accounts_add(theirs.data, ours, id, &all);
	return pool_text(&plan->pool, &all);
}
