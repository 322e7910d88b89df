/* The user's reflog is their way back. It is cut only with its ref, or as the list of stashes. */
#include "changes/review.h"

#define LOG_BYTES_MAX (64 * MIB)

static bool only_grows(struct review *review, const struct change *log)
{
	AUTO_TEXT struct text host = { 0 }, own = { 0 };
	return !log->host.st_mode ||
	       (S_ISREG(log->host.st_mode) &&
		tree_read(review->host_fds[log->root], log->path, LOG_BYTES_MAX, &host) == 0 &&
		tree_read(log->own_fd, log->path, LOG_BYTES_MAX, &own) == 0 &&
		after_prefix(text_string(&own), text_string(&host)));
}

static void plan_log(struct review *review, struct change *log, const char *name)
{
	const struct change *ref =
		review_find(review, log->root, git_dir_path(review, log->git_dir, name));
	mode_t host = log->host.st_mode, own = log->own.st_mode;
	bool follows_ref = ref && (ref->is_deleted_ref ||
				   (change_counts(ref) && same(name, "refs/stash"))),
	     stays = ref && records_get(review->held, ref->key);

	/* An apply that was cut off may have removed the ref already. */
	follows_ref |= !S_ISREG(own) && !stays && records_get(review->journal, log->key);
	if (own && log->parent->is_dropped) {
		log->is_dropped = true;
	} else if (S_ISDIR(host)) {
		log->is_dropped = !S_ISREG(own) || stays || !change_is_emptied(review, log);
		if (!log->is_dropped)
			change_clear_folder(review, log);
	} else if (S_ISDIR(own)) {
		log->is_dropped = host && (!follows_ref || bases_host_has_changed(review, log));
	} else {
		log->is_dropped = bases_host_has_changed(review, log) ||
				  !(follows_ref || (own && !stays && only_grows(review, log)));
	}
}

static void plan_each(struct review *review, const struct change *git_dir, bool is_deletion_pass)
{
	struct change *log;
	FOR_EACH_WITHIN (log, review, git_dir) {
		const char *name = log->git_dir == git_dir && change_counts(log) && !log->risk
					   ? after_prefix(change_in_git_dir(log), "logs/")
					   : NULL;
		if (name && is_deletion_pass == !log->own.st_mode)
			plan_log(review, log, name);
	}
}

/* Those that go may make room for others. */
void reflogs_plan(struct review *review, const struct change *git_dir)
{
	if (!git_dir->own.st_mode)
		return;
	plan_each(review, git_dir, true);
	plan_each(review, git_dir, false);
}
