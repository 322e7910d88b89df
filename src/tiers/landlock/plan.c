#include "tiers/landlock/plan.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/expand.h"
#include "base/random.h"
#include "init/landlock.h"
#include "tiers/landlock/folder.h"

#define TIER "--isolation landlock"
#define NAME_BYTES 8
#define EXPOSED_LISTED_MAX 6

/* Other tiers have their own or none, but a file that is there and can't be read is an error. */
static const char *const ETC[] = { "passwd", "group", "nsswitch.conf", "bash.bashrc",
				   "python3*/sitecustomize.py" };

static struct landlock_plan *own(const struct plan *plan)
{
	return plan->tier.state;
}

int landlock_plan_begin(struct plan *plan, struct error *err)
{
	int abi = landlock_abi();
	if (abi < LANDLOCK_ABI_SIGNALS)
		return refuse_as(
			err, ERROR_UNSUPPORTED,
			TIER " needs Linux 6.12 or later, with Landlock switched on: %s",
			abi > 0 ? "this kernel's Landlock can't keep the command from "
				  "signalling your other processes"
				: "here it is missing, too old, or blocked by a container");

	/* No mount can map root's files to another id, so root stays uid 0, with no capability. */
	struct identity *identity = &plan->identity;
	if (identity->by_root && identity->host_uid == IDENTITY_UNUSED_ID)
		identity->host_uid = 0;
	if (identity->by_root && identity->host_uid == 0)
		identity->host_gid = getegid();
	identity->uid = identity->host_uid;
	identity->gid = identity->host_gid;
	plan->tier.state = pool_alloc(&plan->pool, sizeof(struct landlock_plan));
	return pool_check(&plan->pool, err);
}

/* The innermost of the shares that hold a step, or of the writable ones; or NULL. */
static const struct step *share_around(const struct layout *layout, const struct step *step,
				       bool writable)
{
	for (const struct step *outer = step; outer != layout->steps;) {
		outer = &layout->steps[outer->outer];
		if (outer->kind == STEP_SHARE && (outer->writable || !writable))
			return outer;
	}
	return NULL;
}

/* Whether a step keeps the host's files at its path from being read. */
static bool hides(const struct layout *layout, const struct step *step)
{
	if (step->kind == STEP_SEALED || step->kind == STEP_PRIVATE)
		return share_around(layout, step, false);
	return step->kind >= STEP_BLANK;
}

static int check_step(const struct layout *layout, const struct step *step, struct error *err)
{
	if (step->kind == STEP_SHARE && step->requested && !same(step->path, step->source))
		return refuse(err, TIER " can't show %s at %s. Leave out the DEST", step->source,
			      step->path);
	const struct step *writable = share_around(layout, step, true);
	if (!writable)
		return 0;
	if (step->requested && !step->writable)
		return refuse(err, TIER " can't keep %s read-only, since %s is writable",
			      step->path, writable->path);
	if (!hides(layout, step) || step->origin.kind == ORIGIN_GIT_CONFIG)
		return 0;
	refuse(err, TIER " can't hide %s (%s), since %s is writable", step->path,
	       step->origin.label, writable->path);
	return !step->is_dir && step->origin.kind != ORIGIN_HIDE
		       ? error_advise(err, "Move it out, or let the command have it: --write %s",
				      step->path)
		       : error_advise(err, "Share less, or move it out");
}

static int check_layout(const struct plan *plan, struct error *err)
{
	for (size_t i = 0; i < plan->guarded.guard_count; i++)
		if (plan->guarded.guards[i].origin.kind == ORIGIN_PROTECT)
			return refuse(err,
				      TIER " can't honour --protect: %s lies in a writable folder",
				      plan->guarded.guards[i].path);
	for (size_t i = 0; i < plan->layout.count; i++)
		if (check_step(&plan->layout, &plan->layout.steps[i], err) < 0)
			return err->code;
	return 0;
}

static int choose_folder(struct plan *plan, struct error *err)
{
	const char *const places[] = { getenv("TMPDIR") ?: "", "/var/tmp", "/tmp" };
	for (size_t i = 0; i < COUNT_OF(places); i++) {
		struct resolved place;
		if (places[i][0] != '/' || resolve_path(&plan->pool, places[i], &place) < 0 ||
		    resolved_link_in(&place, &plan->writable) ||
		    path_holder(place.path, &plan->writable) ||
		    path_holder(place.path, &plan->draft->hidden) || access(place.path, W_OK) < 0)
			continue;
		own(plan)->folder = path_join(&plan->pool, place.path,
					      pool_printf(&plan->pool, PRIVATE_FOLDER_PREFIX "%s",
							  random_hex(&plan->pool, NAME_BYTES)));
		return 0;
	}
	return refuse(err, TIER " needs a place for the private home and temp folders. Set TMPDIR "
				"to a writable folder that the command is not given");
}

static const char *private_path(struct plan *plan, const char *name)
{
	return path_join(&plan->pool, own(plan)->folder, name);
}

static void add_readable(struct plan *plan, const char *path, bool is_dir)
{
	if (!path_holder(path, &plan->draft->hidden))
		plan_add(plan, (struct step){ STEP_SHARE, path, path, .origin = FROM_SYSTEM,
					      .is_dir = is_dir });
}

static void add_system(struct plan *plan)
{
	struct strings files = { 0 };
	for (size_t i = 0; i < COUNT_OF(ETC); i++)
		if (expand_has_pattern(ETC[i]))
			expand_pattern(&plan->pool, "/etc", ETC[i], &files, &(struct error){ 0 });
		else
			strings_add(&plan->pool, &files, path_join(&plan->pool, "/etc", ETC[i]));
	for (size_t i = 0; i < files.count; i++) {
		struct resolved file;
		if (resolve_path(&plan->pool, files.items[i], &file) == 0 &&
		    S_ISREG(file.st.st_mode) && !resolved_link_in(&file, &plan->writable))
			add_readable(plan, file.path, false);
	}
	add_readable(plan, "/proc", true);
	add_readable(plan, private_path(plan, PLAN_GUIDE_SOURCE), true);
	plan_add(plan, (struct step){ STEP_PRIVATE, private_path(plan, "tmp"),
				      .origin = FROM("TMPDIR") });
}

/* Programs look for their toolchains beneath $HOME, so links there lead to the real ones. */
static void add_home(struct plan *plan, const struct layout *mounts)
{
	const char *home = private_path(plan, "home"), *linked = NULL;
	plan_add(plan, (struct step){ STEP_PRIVATE, home, .origin = FROM("home") });
	for (const struct step *step = mounts->steps; step < mounts->steps + mounts->count;
	     step++) {
		const char *below = path_below(step->path, plan->host.real_home);
		if (below && step->origin.kind == ORIGIN_TOOL_SETTINGS)
			plan_add_file(plan, path_join(&plan->pool, home, below), step->text,
				      step->origin);
		if (!below || !below[0] || (step->kind != STEP_SHARE && step->kind != STEP_LINK) ||
		    (linked && path_within(step->path, linked)))
			continue;
		linked = step->path;
		plan_add(plan, (struct step){ STEP_LINK, path_join(&plan->pool, home, below),
					      .text = step->path, .origin = FROM("home") });
	}
	if (same(plan->directory, plan->host.real_home))
		plan->directory = home;
	plan_set_variable(plan, "HOME", home);
}

static void add_guide_file(struct plan *plan, const char *name, const char *content)
{
	const char *guide = private_path(plan, PLAN_GUIDE_SOURCE);
	AUTO_TEXT struct text text = { 0 };
	text_put_replacing(&text, content, PLAN_GUIDE_FOLDER, guide, SIZE_MAX);
	plan_add_file(plan, path_join(&plan->pool, guide, name), pool_text(&plan->pool, &text),
		      FROM_SYSTEM);
}

static void translate(struct plan *plan, const struct layout *mounts, const struct step *step)
{
	struct step same_place = *step;
	const char *in_guide = path_below(step->path, PLAN_GUIDE_FOLDER);
	if (step->kind == STEP_SHARE || step->kind == STEP_DEVICE) {
		same_place.path = step->source;
		plan_add(plan, same_place);
	} else if (step->kind == STEP_FILE && in_guide && !same(in_guide, "README")) {
		add_guide_file(plan, in_guide, step->text);
	} else if (step_is_cover(step) && share_around(mounts, step, true)) {
		/* The result file's place is taken back when it is written. */
		if (step->kind == STEP_PIN || step->origin.kind != ORIGIN_RESULT)
			layout_add(&plan->pool, &own(plan)->exposed, *step);
	} else if (hides(mounts, step)) {
		plan_add(plan, (struct step){ STEP_DENY, step->path, step->path,
					      .origin = step->origin, .is_dir = step->is_dir });
	}
}

static void notice_exposed(struct plan *plan)
{
	AUTO_TEXT struct text list = { 0 };
	size_t count = 0;
	for (size_t i = 0; i < own(plan)->exposed.count; i++) {
		const struct step *step = &own(plan)->exposed.steps[i];
		const char *below =
			plan->workspace ? path_below(step->path, plan->workspace) : NULL;
		if (step->kind != STEP_PIN && count++ < EXPOSED_LISTED_MAX)
			text_printf(&list, "%s%s", list.size ? ", " : "", below ?: step->path);
	}
	if (count > EXPOSED_LISTED_MAX)
		text_printf(&list, " and %zu more", count - EXPOSED_LISTED_MAX);
	if (count > 0)
		plan_notice(plan,
			    "NOT PROTECTED on this tier: %s. The command can change them. "
			    "What is unsafe is set aside within a moment",
			    text_string(&list));
}

static void give_notices(struct plan *plan)
{
	own(plan)->notice_at = plan->notices.count;
	plan_notice(plan,
		    TIER " is the weaker tier: the command sees your processes' command lines and "
			 "which files exist%s. It has no localhost, /tmp or /dev/shm, only $TMPDIR",
		    plan->identity.host_uid == 0 ? ", and is uid 0 with no capabilities" : "");
	notice_exposed(plan);
}

static void write_guide(struct plan *plan)
{
	AUTO_TEXT struct text text = { 0 };
	text_put(
		&text,
		"You are in a hutch sandbox. You can run the system's programs and the user's\n"
		"toolchains. There is no sudo, and no network, not even localhost.\n"
		"$HOME and $TMPDIR are private, and are thrown away at the end, when all your\n"
		"processes are stopped too. /tmp and /dev/shm can't be used.\n"
		"Changes to git's hooks and config, and to editor and agent settings, are set aside.\n\n");
	for (size_t i = 0; i < plan->layout.count; i++) {
		const struct step *step = &plan->layout.steps[i];
		if (step->kind != STEP_SHARE || !step->requested)
			continue;
		text_put(&text, step->writable ? "You can change " : "You can read ");
		text_put_printable(&text, step->path);
		text_put(&text, "\n");
	}
	text_put(&text, "\nIf you need more, ask the user to run hutch again with --read PATH,\n"
			"--write PATH or --env NAME.\n");
	add_guide_file(plan, "README", text_string(&text));
}

int landlock_plan_finish(struct plan *plan, struct error *err)
{
	if (check_layout(plan, err) < 0 || choose_folder(plan, err) < 0)
		return err->code;
	struct layout mounts = plan->layout;
	bool has_own_home =
		layout_step_at(&plan->layout, plan->host.real_home)->kind == STEP_PRIVATE;
	plan->layout = (struct layout){ 0 };
	plan_add(plan, (struct step){ STEP_SEALED, "/", .origin = FROM_SYSTEM });
	for (size_t i = 0; i < mounts.count; i++)
		translate(plan, &mounts, &mounts.steps[i]);
	add_system(plan);
	if (has_own_home)
		add_home(plan, &mounts);
	write_guide(plan);

	plan_set_variable(plan, "PWD", plan->directory);
	plan_set_variable(plan, "TMPDIR", private_path(plan, "tmp"));
	plan_set_variable(plan, "HUTCH", private_path(plan, PLAN_GUIDE_SOURCE "/README"));
	plan_set_variable(plan, "GIT_CONFIG_SYSTEM",
			  private_path(plan, PLAN_GUIDE_SOURCE "/gitconfig"));
	plan_set_given(plan, &plan->given);
	give_notices(plan);
	return pool_check(&plan->pool, err);
}
