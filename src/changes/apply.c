/* `hutch apply`: decides what goes to the host, and says what came of it. */
#include <stdio.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/console.h"
#include "base/path.h"
#include "changes/commands.h"
#include "changes/runs.h"
#include "changes/seal.h"
#include "changes/shadows.h"
#include "changes/show.h"
#include "lasting/control.h"
#include "policy/paths.h"

static int choose_path(struct review *review, const char *typed, struct error *err)
{
	struct pool *pool = &review->pool;
	const char *workspace = review->layer->roots[0], *here = paths_cwd(pool);
	const char *path = path_clean(
		pool,
		path_join(pool, here && path_within(here, workspace) ? here : workspace, typed));
	bool is_git = same(path, path_join(pool, workspace, ".git")) || same(path, workspace),
	     is_found = is_git;
	review->git_root.is_chosen |= is_git;
	struct change *change;
	FOR_EACH_CHANGE (change, review) {
		AUTO_POOL struct pool scratch = { 0 };
		if (path_within(
			    path_join(&scratch, review->layer->roots[change->root], change->path),
			    path) ||
		    (is_git && change->root > 0)) {
			change->is_chosen = true;
			is_found |= change_counts(change);
			if (change_counts(change) && change->git_dir && !change->risk && !is_git &&
			    !path_within(path_join(&scratch, review->layer->roots[change->root],
						   change->git_dir->path),
					 path))
				return refuse(
					err,
					"%s is part of a git folder, which can only be taken whole",
					typed);
		}
	}
	return is_found || json_object_size(review->journal) > 0
		       ? 0
		       : refuse(err, "the sandbox '%s' has no change at %s", review->layer->name,
				typed);
}

int review_choose(struct review *review, const struct strings *typed, struct error *err)
{
	review->git_root.is_chosen = typed->count == 0;
	struct change *change;
	FOR_EACH_CHANGE (change, review)
		change->is_chosen = typed->count == 0;
	for (size_t i = 0; i < typed->count; i++)
		if (choose_path(review, typed->items[i], err) < 0)
			return err->code;
	return 0;
}

/* Returns 'y', 'n' or 'q'. */
static int ask(struct review *review, const struct change *change, const char *question)
{
	for (char line[64];;) {
		console_print("%s? [y]es, [n]o, %s[q]uit and change nothing", question,
			      change ? "[d]iff, " : "");
		fflush(stdout);
		if (!fgets(line, sizeof(line), stdin))
			return 'q';
		if (line[0] && strchr("ynq", line[0]))
			return line[0];
		if (line[0] == 'd' && change)
			show_change(review, change, &(struct patch_style){ true, true });
	}
}

/* One question covers all of git's own files, and one all that git ignores. */
static int ask_about_each(struct review *review, struct error *err)
{
	int about_git = 0, about_ignored = 0, answer = 0;
	struct change *change;
	FOR_EACH_CHANGE (change, review) {
		if (!change->is_chosen || !change_counts(change) ||
		    (change->branch && about_git == 'y') || (change->risk && !review->takes_risks))
			continue;
		if (change->git_dir && !change->risk)
			answer = about_git =
				about_git
					?: ask(review, NULL,
					       "Apply the commits, branches and index");
		else if (change->ignored && !change->risk)
			answer = about_ignored =
				about_ignored
					?: ask(review, NULL,
					       "Apply the changes and deletions in what git ignores");
		else if (change_is_implied(change))
			answer = change->own.st_mode ? 'n' : 'y';
		else
			answer =
				ask(review, change,
				    pool_printf(&review->pool, "Apply %s (%s%s%s%s)",
						review_name(review, change), change_status(change),
						change->risk ? "; RISKY: " : "", change->risk ?: "",
						change->is_conflict ? "; CONFLICT" : ""));
		if (answer == 'q')
			return refuse(err, "nothing was changed");
		change->is_chosen = answer == 'y';
	}
	review->git_root.is_chosen &= about_git != 'n';
	FOR_EACH_CHANGE (change, review)
		change->is_chosen &= !(change->git_dir && !change->risk && about_git == 'n');
	return 0;
}

/* A file needs the folders above it. A folder can't go while anything in it stays. */
static void complete_choice(struct review *review)
{
	struct change *change;
	for (size_t i = review->count; i-- > 0;) {
		struct change *parent = (change = review->changes[i])->parent;
		bool is_applied = change->is_chosen && change_counts(change);
		if (parent && is_applied && change->own.st_mode && !S_ISDIR(parent->host.st_mode))
			parent->is_chosen = !(parent->is_dropped = false);
		if (parent && !is_applied && !parent->is_declined && change->host.st_mode &&
		    !S_ISDIR(parent->own.st_mode))
			parent->is_chosen = false;
	}
}

/* The user's side of a folder stays if anything in it does; and a new one needs a reason to come.
 */
static void decline(struct review *review)
{
	for (size_t i = review->count; i-- > 0;) {
		struct change *change = review->changes[i], *parent = change->parent, *inner;
		bool is_bare = change->has_children && !S_ISDIR(change->host.st_mode) &&
			       review->changes[change->first]->is_declined;
		if (is_bare)
			FOR_EACH_WITHIN (inner, review, change)
				is_bare &= inner->is_declined;
		if (!(change->is_declined |= is_bare))
			continue;
		change->is_dropped = change->is_chosen = true;
		if (parent && !S_ISDIR(parent->own.st_mode))
			parent->is_declined = true;
	}
}

/* A file that was changed again after its commit waits until the user has merged that. */
static void leave_to_branches(struct review *review)
{
	struct change *change;
	FOR_EACH_CHANGE (change, review) {
		if (!change->branch || !review->git_root.is_chosen ||
		    (change->risk && !review->takes_risks))
			continue;
		change->is_declined = !change->is_ahead;
		change->is_chosen = change->is_conflict = false;
	}
}

static void choose_finally(struct review *review, enum side side)
{
	struct change *change;
	FOR_EACH_CHANGE (change, review)
		change->is_chosen &= review->takes_risks || !change->risk || change->is_same;
	leave_to_branches(review);
	conflicts_choose_side(review, side);
	decline(review);
	complete_choice(review);
}

static int check_locks(struct review *review, struct error *err)
{
	const struct change *change;
	FOR_EACH_CHANGE (change, review) {
		if (!change->is_chosen || !change_counts(change) || !change->git_dir ||
		    !change->host.st_mode)
			continue;
		AUTO_CLOSE int fd = tree_open(review->host_fds[change->root],
					      pool_printf(&review->pool, "%s.lock", change->path),
					      O_PATH | O_NOFOLLOW);
		if (fd >= 0)
			return refuse_as(
				err, ERROR_BUSY,
				"git is running here (%s.lock exists), so nothing was changed",
				review_name(review, change));
	}
	return 0;
}

static void say(struct review *review, const char *format, ...) PRINTF_LIKE(2, 3);
static void say(struct review *review, const char *format, ...)
{
	va_list args;
	va_start(args, format);
	console_say(pool_vprintf(&review->pool, format, args));
	va_end(args);
}

static size_t report_git(struct review *review)
{
	size_t held_count = 0;
	for (size_t i = 0; i < review->git_notes.count; i++)
		console_say(review->git_notes.items[i]);
	for (size_t i = 0; i < json_array_size(review->configs); i++) {
		const json_t *config = json_array_get(review->configs, i),
			     *held = json_object_get(config, "held_back");
		if (json_is_true(json_object_get(config, "applies")))
			say(review, "kept changes to %s", json_text(config, "path"));
		for (size_t j = 0; j < json_array_size(held); j++, held_count++)
			say(review, "held back %s in %s: git config",
			    json_string_value(json_array_get(held, j)), json_text(config, "path"));
	}
	return held_count;
}

static void report_outcome(struct review *review)
{
	size_t held_count = review->git_root.is_chosen ? report_git(review) : 0, left_count = 0,
	       sided_count = 0;
	struct change *change;
	FOR_EACH_CHANGE (change, review) {
		bool is_file = !S_ISDIR(change->own.st_mode ?: change->host.st_mode);
		if (change->losing_side && is_file && sided_count++ < NAMED_MAX)
			say(review,
			    change->losing_side == SIDE_OURS ? "took the sandbox's side of %s"
							     : "kept your side of %s",
			    review_name(review, change));
		if (!change_counts(change))
			continue;
		if (change->is_ahead && review->git_root.is_chosen)
			say(review,
			    "%s has changed since its commit. Apply again once you have merged %s",
			    review_name(review, change), change->branch);
		else if (change->is_chosen && change->is_merged)
			say(review, "merged %s with your own changes", review_name(review, change));
		else if (!change->is_chosen && is_file && change->risk && !review->takes_risks &&
			 held_count++ < NAMED_MAX)
			say(review, "held back %s: %s", review_name(review, change), change->risk);
		left_count += !change->is_chosen;
		change->is_dropped = !change->is_chosen;
	}
	json_array_clear(review->configs);
	if (!review->git_root.is_chosen)
		review->ref_count = 0;
	const char *name = review->layer->name, *summary = review_summary(review);
	say(review, "applied from '%s': %s", name, summary ?: "nothing");
	if (held_count > 0)
		say(review,
		    "%zu held back as risky. After a look at 'hutch diff %s': hutch apply %s --allow-risky",
		    held_count, name, name);
	else if (left_count > 0)
		say(review, "the rest is still there: hutch diff %s", name);
}

static enum side preferred_side(const struct invocation *call)
{
	if (invocation_has(call, "--ours"))
		return SIDE_OURS;
	return invocation_has(call, "--theirs") ? SIDE_THEIRS : SIDE_NONE;
}

static int check_branches(const struct review *review, struct error *err)
{
	if (!review->unread_branch)
		return 0;
	return refuse(
		err,
		"cannot read all that the commits on '%s' change, so nothing was changed. If your repository borrows objects, as a --shared clone does, first run: git repack -a",
		review->unread_branch);
}

int command_apply(struct invocation *call, struct error *err)
{
	bool asks = invocation_has(call, "-i") || invocation_has(call, "--interactive");
	if (invocation_has(call, "--ours") && invocation_has(call, "--theirs"))
		return refuse(err, "give --ours or --theirs, not both");
	if (asks && !isatty(STDIN_FILENO))
		return refuse(err, "-i needs a terminal. In a script, name the paths after '--'");
	if (call->has_dashes && call->paths.count == 0)
		return refuse(err, "no path follows '--', so nothing was changed");
	raise_file_access();
	AUTO_LAYER struct layer layer = LAYER_CLOSED;
	AUTO_REVIEW struct review review = REVIEW_CLOSED;
	review.takes_risks = invocation_has(call, "--allow-risky");
	if (sandboxes_choose_cow(call, &layer, err) < 0)
		return err->code;
	if (control_is_running(&layer))
		return refuse(
			err,
			"the sandbox '%s' is running, and may still change. First: hutch stop %s",
			layer.name, layer.name);
	if (sandboxes_lock(&layer, LAYER_TIMEOUT_MS, err) < 0 ||
	    seal_open_workspace(&layer, err) < 0 || shadows_remove(&layer, err) < 0)
		return err->code;

	/* Of two sandboxes that are applied at once, the second must see what the first has done.
	 */
	AUTO_CLOSE int lock_fd = open_exact(layer.all_fd, ".", O_RDONLY | O_DIRECTORY);
	if (flock(lock_fd, LOCK_EX | LOCK_NB) < 0) {
		console_say("waiting for another apply to end");
		flock(lock_fd, LOCK_EX);
	}
	if (review_open(&review, &layer, err) < 0 || check_branches(&review, err) < 0 ||
	    review_choose(&review, &call->paths, err) < 0 ||
	    (asks && ask_about_each(&review, err) < 0))
		return err->code;
	if (conflicts_join_reftables(&review, preferred_side(call), err) < 0)
		return err->code;
	choose_finally(&review, preferred_side(call));
	const char *copies = NULL;
	if (check_locks(&review, err) < 0 || conflicts_check(&review, err) < 0 ||
	    pool_check(&review.pool, err) < 0 || conflicts_keep_copies(&review, &copies, err) < 0)
		return err->code;
	if (copies)
		say(&review,
		    "what gives way in a conflict is kept, until the sandbox is removed, in %s",
		    copies);
	if (apply_write(&review, err) < 0 ||
	    finish_apply(&review, review.git_root.is_chosen, err) < 0)
		return error_advise(err, "Nothing is lost. To finish: hutch apply %s", layer.name);
	runs_note_apply(call, &layer);
	report_outcome(&review);
	return 0;
}
