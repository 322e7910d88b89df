/* `hutch diff NAME@TAG`: what has changed in the workspace since a snapshot. */
#include <unistd.h>

#include "base/console.h"
#include "base/json_output.h"
#include "base/path.h"
#include "changes/runs.h"
#include "changes/show.h"
#include "policy/paths.h"

/* Both sides lie over the host's files as they are now, so only what a layer has can differ. */
struct comparison {
	struct invocation *call;
	const struct patch_style *style;
	struct review old, new;
	struct strings paths, ignored;
	json_t *changes;
	size_t count, git_count;
};

/* One side of a path. */
struct version {
	struct stat st;
	int root_fd;
};

static struct version version_in(struct review *review, const struct change *path)
{
	const struct change *change = review_find(review, path->root, path->path);
	if (!change || (!change->is_in_layer && change->own.st_mode))
		return (struct version){ path->host, review->host_fds[path->root] };
	return (struct version){ change->own, change->own_fd };
}

static bool is_chosen(struct comparison *all, const struct change *change)
{
	AUTO_POOL struct pool pool = { 0 };
	return all->paths.count == 0 ||
	       path_holder(path_join(&pool, all->new.layer->roots[change->root], change->path),
			   &all->paths);
}

static bool have_same_content(const char *path, const struct version *old,
			      const struct version *new)
{
	if (old->st.st_ino == new->st.st_ino && old->st.st_dev == new->st.st_dev)
		return true;
	AUTO_CLOSE int old_fd = tree_open_parent(old->root_fd, path, O_PATH),
		       new_fd = tree_open_parent(new->root_fd, path, O_PATH);
	return review_is_same(&(struct change){ .host = old->st, .own = new->st }, old_fd, new_fd,
			      path_name(path));
}

static void show_file(struct comparison *all, const char *name, const struct change *change,
		      const struct version *old, const struct version *new)
{
	AUTO_POOL struct pool pool = { 0 };
	AUTO_SIDES struct patch_sides sides = { 0 };
	bool is_read = show_read_side(&sides.old, old->root_fd, change->path, &old->st);
	is_read &= show_read_side(&sides.new, new->root_fd, change->path, &new->st);
	const char *status = patch_status(old->st.st_mode, new->st.st_mode);
	bool as_json = invocation_has(all->call, "--json");
	if (as_json || invocation_has(all->call, "--stat")) {
		struct patch_size size =
			is_read ? patch_count(&sides) : (struct patch_size){ .is_binary = true };
		if (as_json)
			json_array_append_new(all->changes, show_describe(name, old->st.st_mode,
									  new->st.st_mode, size));
		else
			console_print("%s", show_stat_line(&pool, status, size, name));
	} else if (!is_read) {
		patch_note(all->style, true,
			   "%s is %s, and is too large for a patch, or unreadable", name, status);
	} else {
		/* git refuses a whole patch for one such path. */
		struct patch_style style = *all->style;
		style.is_comment = strcasestr(pool_printf(&pool, "/%s/", name), "/.git/");
		mode_t mode = new->st.st_mode ?: old->st.st_mode;
		if (S_ISDIR(mode) || S_ISFIFO(mode) ||
		    (same(status, "modified") && ((old->st.st_mode ^ mode) & 01666)))
			patch_note(all->style, false, "%s%s is %s, with the mode %o", name,
				   S_ISDIR(mode) ? "/" : "", status, mode & ALLPERMS);
		patch_print_file(all->new.prefix, name, &sides, &style);
	}
}

/* `change` is from either side. */
static void compare(struct comparison *all, const struct change *change)
{
	const struct version old = version_in(&all->old, change),
			     new = version_in(&all->new, change);
	bool is_implied = change->has_children && (!old.st.st_mode || !new.st.st_mode);
	if (is_implied || !is_chosen(all, change) || have_same_content(change->path, &old, &new))
		return;
	all->count++;
	if (change->git_dir || change->root > 0)
		all->git_count++;
	else if (change->ignored && all->paths.count == 0 &&
		 !invocation_has(all->call, "--ignored"))
		strings_add_new(&all->call->pool, &all->ignored, change->ignored->path);
	else
		show_file(all, change->path, change, &old, &new);
}

static int print_rest(struct comparison *all, const char *tag)
{
	const struct layer *layer = all->new.layer;
	if (invocation_has(all->call, "--json"))
		return json_write(STDOUT_FILENO,
				  json_pack("{si ss ss so sO s{so} sI}", "version",
					    JSON_FORMAT_VERSION, "name", layer->name, "snapshot",
					    tag, "workspace", json_printable(layer->roots[0]),
					    "changes", all->changes, "ignored", "paths",
					    json_printable_list(&all->ignored), "git_files",
					    (json_int_t)all->git_count));
	for (size_t i = 0; i < min_u64(all->ignored.count, NAMED_MAX); i++)
		patch_note(all->style, false, "ignored by git, and shown only with --ignored: %s",
			   all->ignored.items[i]);
	if (all->ignored.count > NAMED_MAX)
		patch_note(all->style, false, "and %zu more", all->ignored.count - NAMED_MAX);
	if (all->git_count > 0)
		patch_note(all->style, false, "%zu of git's own files changed", all->git_count);
	if (all->count == 0)
		console_say(pool_printf(&all->call->pool, "nothing has changed since %s@%s",
					layer->name, tag));
	return 0;
}

static int compare_layers(struct comparison *all, struct layer *snapshot, struct layer *layer,
			  const char *tag, struct error *err)
{
	struct invocation *call = all->call;
	for (size_t i = 0; i < call->paths.count; i++) {
		const char *path;
		if (paths_absolute(&call->pool, call->paths.items[i], &path, err) < 0)
			return err->code;
		strings_add(&call->pool, &all->paths, path_clean(&call->pool, path));
	}
	if (sandboxes_lock_to_look(layer, err) < 0 || review_open(&all->old, snapshot, err) < 0 ||
	    review_open(&all->new, layer, err) < 0)
		return err->code;
	close_fd(&layer->fd);
	const struct change *change;
	FOR_EACH_CHANGE (change, &all->new)
		compare(all, change);
	FOR_EACH_CHANGE (change, &all->old)
		if (!review_find(&all->new, change->root, change->path))
			compare(all, change);
	int status = print_rest(all, tag);
	return status < 0 ? fail(err, status, "write to standard output")
			  : pool_check(&call->pool, err);
}

int snapshot_diff_show(struct invocation *call, const char *name, const char *tag,
		       const struct patch_style *style, struct error *err)
{
	AUTO_LAYER struct layer layer = LAYER_CLOSED, snapshot = LAYER_CLOSED;
	if (sandboxes_choose(call, name, &layer, err) < 0 ||
	    layer_find(&snapshot, call->store, name, false, err) < 0 ||
	    layer_load_snapshot(&snapshot, tag, err) < 0)
		return err->code;
	if (layer.root_count == 0)
		return project_snapshot_show(call, &layer, snapshot.place, style, err);
	struct comparison all = { call, style, REVIEW_CLOSED, REVIEW_CLOSED,
				  .changes = json_array() };
	int status = compare_layers(&all, &snapshot, &layer, tag, err);
	json_decref(all.changes);
	review_close(&all.old);
	review_close(&all.new);
	return status;
}
