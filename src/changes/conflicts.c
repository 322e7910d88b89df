/*
 * What apply does where both sides have changed a path. Whichever side gives way is copied into the
 * sandbox's folder first.
 */
#include <inttypes.h>
#include <unistd.h>

#include "base/console.h"
#include "base/path.h"
#include "changes/commands.h"

static bool is_pending(const struct change *change)
{
	return change->is_chosen && change_counts(change) && change->is_conflict;
}

/* Git can't read a repository whose list names a table that is gone. */
static void follow_list(struct review *review, const struct change *list, bool clashes)
{
	struct change *table;
	FOR_EACH_WITHIN (table, review, list->parent) {
		table->is_chosen = list->is_chosen;
		table->is_conflict |= clashes && change_counts(table);
	}
}

int conflicts_join_reftables(struct review *review, enum side side, struct error *err)
{
	const struct change *list;
	FOR_EACH_CHANGE (list, review) {
		if (!review->takes_risks || !list->git_dir || !list->parent ||
		    !change_counts(list) || !same(change_in_git_dir(list), "reftable/tables.list"))
			continue;
		bool clashes = list->is_conflict || list->is_merged;
		if (clashes && list->is_chosen && side != SIDE_OURS)
			return refuse_as(
				err, ERROR_CONFLICT,
				"both you and the sandbox have changed the branches in %s, which hutch can't merge, so nothing was changed. To keep yours, add --ours; 'git fsck' then lists the sandbox's commits as dangling",
				review_name(review, list->parent));
		follow_list(review, list, clashes);
	}
	return 0;
}

void conflicts_choose_side(struct review *review, enum side side)
{
	struct change *change;
	FOR_EACH_CHANGE (change, review) {
		const struct change *parent = change->parent;
		bool loses_folder = parent && parent->losing_side == SIDE_THEIRS &&
				    !S_ISDIR(parent->host.st_mode);
		if (is_pending(change) && side == SIDE_THEIRS)
			change->losing_side = SIDE_OURS;
		else if (loses_folder ||
			 (is_pending(change) && (side == SIDE_OURS || change->is_resolved)))
			change->losing_side = SIDE_THEIRS;
	}

	/* A file can't take the place of a folder in which something of the user's stays. */
	for (size_t i = review->count; i-- > 0;) {
		change = review->changes[i];
		if (change->losing_side == SIDE_THEIRS && change->parent &&
		    !S_ISDIR(change->parent->own.st_mode))
			change->parent->losing_side = SIDE_THEIRS;
		change->is_conflict &= !change->losing_side;
		change->is_declined |= change->losing_side == SIDE_THEIRS;
	}
}

int conflicts_check(struct review *review, struct error *err)
{
	size_t count = 0;
	const struct change *change;
	const char *name = review->layer->name;
	FOR_EACH_CHANGE (change, review) {
		if (!is_pending(change))
			continue;
		bases_note_conflict(review, change);
		if (count++ < NAMED_MAX)
			console_say(pool_printf(
				&review->pool,
				"conflict: %s is %s in the sandbox, and you have %s it since",
				review_name(review, change), change_status(change),
				change->host.st_mode ? "changed" : "deleted"));
	}
	if (count == 0)
		return 0;
	if (records_save(review->layer->data_fd, LAYER_STAMPS, review->stamps, true, err) < 0)
		return err->code;
	return refuse_as(
		err, ERROR_CONFLICT,
		"%zu %s, so nothing was changed. To see the sandbox's side: hutch diff %s. Edit your file to resolve it and apply again, or keep one side: hutch apply %s --ours|--theirs [-- PATH...]",
		count, count == 1 ? "conflict" : "conflicts", name, name);
}

static int copy_aside(struct review *review, const struct change *change, const char *folder)
{
	AUTO_POOL struct pool pool = { 0 };
	bool is_ours = change->losing_side == SIDE_OURS;
	const struct stat *st = is_ours ? &change->host : &change->own;
	if (!S_ISREG(st->st_mode) && !S_ISLNK(st->st_mode))
		return 0;
	const char *path = pool_printf(
		&pool, "%s/%s", folder,
		change->root == 0 ? change->path : pool_printf(&pool, ".git/%s", change->path));
	AUTO_CLOSE int from_fd = tree_open_parent(
		(is_ours ? review->host_fds : review->own_fds)[change->root], change->path, O_PATH);
	AUTO_CLOSE int to_fd =
		from_fd < 0 ? from_fd : apply_open_parent(review->layer->fd, path, true);
	if (to_fd < 0)
		return to_fd;
	return tree_copy_file(from_fd, path_name(path), st, to_fd, path_name(path)) ?: 1;
}

int conflicts_keep_copies(struct review *review, const char **where, struct error *err)
{
	const struct layer *layer = review->layer;
	const char *folder =
		pool_printf(&review->pool, LAYER_DISCARDED "/%" PRId64, layer_now_ns() / NS_PER_MS);
	const struct change *change;
	FOR_EACH_CHANGE (change, review) {
		int status = change->losing_side ? copy_aside(review, change, folder) : 0;
		if (status < 0)
			return fail(err, status, "keep a copy of %.300s in %s",
				    review_name(review, change), layer->path);
		if (status > 0)
			*where = path_join(&review->pool, layer->path, folder);
	}
	return *where && syncfs(layer->fd) < 0 ? fail(err, -errno, "sync %s", layer->path) : 0;
}
