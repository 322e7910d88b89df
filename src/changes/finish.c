/*
 * What is left to do when an apply, a run or a command has ended. After an apply, the host's files
 * show through again, and they are the base for what follows.
 */
#include <stdio.h>
#include <unistd.h>

#include "base/path.h"
#include "changes/commands.h"

/* Half of an opaque folder would read as deletions, so each entry leaves by one rename. */
static int take_out(struct review *review, const struct change *change)
{
	int layer_fd = review->layer->fd;
	AUTO_CLOSE int folder_fd =
		tree_open_parent(review->own_fds[change->root], change->path, O_PATH);
	if (folder_fd < 0 || !S_ISDIR(change->own.st_mode))
		return folder_fd < 0 ? folder_fd : tree_remove(folder_fd, path_name(change->path));
	return renameat(folder_fd, path_name(change->path), layer_fd, LAYER_TRASH) < 0
		       ? -errno
		       : tree_remove(layer_fd, LAYER_TRASH);
}

/* Whether it lies in a folder that the sandbox has replaced, and that stays in the layer. */
static bool is_hidden(const struct change *change)
{
	const struct change *folder = change->parent;
	while (folder && !folder->is_kept)
		folder = folder->parent;
	return folder && folder->is_opaque;
}

/* Returns whether the layer keeps anything. */
static bool mark_kept(struct review *review, bool has_git)
{
	bool keeps = false;
	for (size_t i = review->count; i-- > 0;) {
		struct change *change = review->changes[i];
		change->is_kept |= !change->is_chosen &&
				   (change->git_dir ? !change->is_same : change_counts(change));
		change->is_kept |=
			!has_git && review->checkout && bases_is_unchanged(review, change);
		keeps |= change->is_kept;
		if (change->parent)
			change->parent->is_kept |= change->is_kept;
	}
	return keeps;
}

static bool keeps_config(const struct review *review, bool has_git)
{
	for (size_t i = 0; i < json_array_size(review->configs); i++)
		if (!has_git || json_array_size(json_object_get(json_array_get(review->configs, i),
								"held_back")) > 0)
			return true;
	return false;
}

/* The user's half of a merge is not in the layer's file. Where that file stays, so must its old
 * base. */
static void restamp(struct review *review, const struct change *change)
{
	struct stat st;
	AUTO_CLOSE int folder_fd =
		tree_open_parent(review->host_fds[change->root], change->path, O_PATH);

	bool is_ours = (change->is_chosen && change_counts(change)) ||
		       (change->is_same && records_get(review->journal, change->key));
	if (is_ours)
		bases_forget_notes(review, change);
	if (is_ours && !(is_hidden(change) && change->is_merged) &&
	    tree_stat(folder_fd, path_name(change->path), &st) == 0)
		bases_record(review, change, &st);
}

int finish_apply(struct review *review, bool has_git, struct error *err)
{
	struct layer *layer = review->layer;
	bool keeps = mark_kept(review, has_git), declines = false;
	const struct change *change;
	FOR_EACH_CHANGE (change, review) {
		if (keeps)
			restamp(review, change);

		/* It may have to stay, in a folder that the sandbox replaced, or after a kill. */
		if (change->is_declined)
			bases_record_unchanged(review, change);
		else if (change->is_ahead && has_git)
			bases_record_content(review, change, change->committed);
		declines |= change->is_declined;
	}
	if ((keeps || declines) &&
	    records_save(layer->data_fd, LAYER_STAMPS, review->stamps, true, err) < 0)
		return err->code;

	int status = tree_remove(layer->fd, LAYER_TRASH);
	FOR_EACH_CHANGE (change, review) {
		const struct change *parent = change->parent;
		if (status == 0 && change->is_in_layer && !change->is_kept &&
		    (!parent || (parent->is_kept && !parent->is_opaque)))
			status = take_out(review, change);
		if (!change->is_kept && !is_hidden(change) && bases_is_unchanged(review, change))
			bases_forget(review, change);
	}
	if (status == 0 && keeps &&
	    records_save(layer->data_fd, LAYER_STAMPS, review->stamps, true, err) < 0)
		return err->code;
	if (status == 0 && !keeps_config(review, has_git))
		status = tree_remove(layer->data_fd, LAYER_CONFIGS);
	if (status == 0 && !keeps) {
		layer->began_ns = layer_now_ns();
		status = tree_remove(layer->data_fd, LAYER_STAMPS)
				 ?: tree_remove(layer->data_fd, REVIEW_BASES);
	}
	if (status < 0)
		return fail(err, status, "clear the layer in %s", layer->path);
	if (layer_save(layer, err) < 0)
		return err->code;
	return unlinkat(layer->data_fd, LAYER_JOURNAL, 0) < 0
		       ? fail(err, -errno, "close the journal")
		       : 0;
}

int finish_run(struct layer *layer, bool is_disposable, struct text *report, struct error *err)
{
	AUTO_REVIEW struct review review = REVIEW_CLOSED;
	if (mirror_write_back(layer, err) < 0 || review_open(&review, layer, err) < 0)
		return err->code;
	const char *summary = review_summary(&review), *name = layer->name;
	if (!summary && is_disposable)
		return layer_remove(layer, err);

	bases_record_all(&review);
	if (summary)
		text_printf(
			report,
			"your files are unchanged. The sandbox '%s' has: %s\nto review: hutch diff %s. Then: hutch apply %s, or: hutch rm %s\n",
			name, summary, name, name, name);
	return pool_check(&review.pool, err)
		       ?: records_save(layer->data_fd, LAYER_STAMPS, review.stamps, false, err);
}

int finish_command(struct layer *layer, struct error *err)
{
	AUTO_REVIEW struct review review = REVIEW_CLOSED;
	review.skips_new_folders = true;
	if (review_open(&review, layer, err) < 0)
		return err->code;
	bases_record_all(&review);
	return pool_check(&review.pool, err)
		       ?: records_save(layer->data_fd, LAYER_STAMPS, review.stamps, false, err);
}
