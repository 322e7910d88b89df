#include "changes/follow.h"

#include <stdio.h>
#include <unistd.h>

#include "base/path.h"
#include "changes/commands.h"
#include "changes/libgit2/client.h"
#include "changes/shadows.h"

#define DRAFT "draft-file"
#define CONFLICTS_NAMED_MAX 10

static void note(struct follow *follow, int status)
{
	follow->status = follow->status ?: status;
}

/* What is in the layer belongs to the owner of its top. */
static int set_attributes(const struct review *review, size_t root, mode_t mode, int folder_fd,
			  const char *name)
{
	struct stat st;
	if (fstat(review->own_fds[root], &st) < 0)
		return -errno;
	st.st_mode = mode;
	st.st_atim.tv_nsec = st.st_mtim.tv_nsec = UTIME_NOW;
	return tree_copy_attributes(&st, folder_fd, name);
}

static int write_draft(const struct layer *layer, mode_t mode, const struct text *content,
		       bool is_durable)
{
	unlinkat(layer->fd, DRAFT, 0);
	if (S_ISLNK(mode))
		return symlinkat(text_string(content), layer->fd, DRAFT) < 0 ? -errno : 0;
	AUTO_CLOSE int fd = create_exact(layer->fd, DRAFT, O_WRONLY | O_EXCL, 0600);
	int status = fd < 0 ? fd : write_all(fd, text_string(content), content->size);
	return status == 0 && is_durable && fdatasync(fd) < 0 ? -errno : status;
}

static int put(const struct review *review, const struct change *change, int folder_fd,
	       const struct text *content)
{
	const struct layer *layer = review->layer;
	const char *name = path_name(change->path);
	mode_t mode = change->own.st_mode;
	if (!mode)
		return layer_make_whiteout(layer, folder_fd, name);
	int status = write_draft(layer, mode, content, change->is_merged)
			     ?: set_attributes(review, change->root, mode, layer->fd, DRAFT);
	return status == 0 && renameat(layer->fd, DRAFT, folder_fd, name) < 0 ? -errno : status;
}

/* A mounted overlay may hold on to what it knows of a folder, so it must copy that up by itself. */
static int make_folder(const struct follow *follow, struct change *folder, int outer_fd)
{
	struct review *review = follow->review;
	const char *name = path_name(folder->path);
	bool is_copied = S_ISDIR(folder->host.st_mode);
	mode_t mode = is_copied ? folder->host.st_mode : S_IFDIR | 0755;
	int status;
	if (is_copied && follow->mount_fds[folder->root] >= 0) {
		AUTO_CLOSE int fd =
			tree_open_parent(follow->mount_fds[folder->root], folder->path, O_PATH);
		status = fd < 0 ? fd : set_attributes(review, folder->root, mode, fd, name);
	} else {
		status = mkdirat(outer_fd, name, 0700) < 0
				 ? -errno
				 : set_attributes(review, folder->root, mode, outer_fd, name);
	}
	folder->own.st_mode = mode;
	folder->is_in_layer = folder->is_kept = true;
	if (is_copied)
		bases_record(review, folder, &folder->host);
	else
		bases_record_unchanged(review, folder);
	return status;
}

/* The layer's folder that holds `path`. -ENOTDIR if the sandbox has removed or replaced it. */
static int open_parent(const struct follow *follow, size_t root, const char *path)
{
	AUTO_POOL struct pool pool = { 0 };
	struct review *review = follow->review;
	if (!strchr(path, '/'))
		return tree_open_parent(review->own_fds[root], path, O_PATH);
	struct change *folder = review_touch(review, root, path_parent(&pool, path));
	if (!folder)
		return -ENOMEM;
	if (folder->is_in_layer ? !S_ISDIR(folder->own.st_mode) || folder->is_opaque
				: folder->parent != NULL)
		return -ENOTDIR;
	if (!folder->is_in_layer) {
		AUTO_CLOSE int outer_fd = open_parent(follow, root, folder->path);
		int status = outer_fd < 0 ? outer_fd : make_folder(follow, folder, outer_fd);
		if (status < 0)
			return status;
	}
	return shadows_open_parent(review, follow->mount_fds, root, path);
}

void follow_pin(struct follow *follow, size_t root, const char *path, mode_t mode,
		const struct text *content)
{
	struct review *review = follow->review;
	struct change *change = review_touch(review, root, path);
	if (!change || change->is_in_layer || change->parent) {
		if (change)
			change->is_kept = true;
		return;
	}
	AUTO_CLOSE int folder_fd = open_parent(follow, root, path);
	if (folder_fd == -ENOTDIR && mode)
		return;
	change->own = (struct stat){ .st_mode = mode };
	if (folder_fd != -ENOTDIR)
		note(follow, folder_fd < 0 ? folder_fd : put(review, change, folder_fd, content));
	if (mode)
		note(follow, tree_stat(folder_fd, path_name(path), &change->own));
	change->is_in_layer = change->is_kept = true;
	bases_record_unchanged(review, change);
	bases_record_content(
		review, change,
		S_ISREG(mode) && content->size <= REVIEW_SMALL_BYTES ? text_string(content) : NULL);
}

void follow_take_out(struct follow *follow, struct change *change)
{
	struct review *review = follow->review;
	if (!change || (change->parent && change->parent->is_opaque))
		return;
	if (change->is_in_layer) {
		int is_sealed = shadows_take_out(review, follow->mount_fds, change);
		note(follow, is_sealed < 0 ? is_sealed : 0);
		if (is_sealed != 0)
			return;
		AUTO_CLOSE int folder_fd =
			tree_open_parent(review->own_fds[change->root], change->path, O_PATH);
		if (unlinkat(folder_fd, path_name(change->path),
			     S_ISDIR(change->own.st_mode) ? AT_REMOVEDIR : 0) < 0) {
			note(follow, errno == ENOTEMPTY ? 0 : -errno);
			return;
		}
	}
	change->is_in_layer = false;
	change->is_taken_out = true;
	bases_forget(review, change);
}

static void take_merge(struct follow *follow, struct change *change)
{
	struct review *review = follow->review;
	AUTO_CLOSE int folder_fd =
		shadows_open_parent(review, follow->mount_fds, change->root, change->path);
	note(follow,
	     folder_fd < 0 ? folder_fd
			   : put(review, change, folder_fd,
				 &(struct text){ (char *)change->content, change->content_size }));
	if (follow->status == 0)
		bases_record(review, change, &change->host);
}

/* What a folder holds comes first. One that the host has lost goes with the last of its files. */
static void follow_files(struct follow *follow, bool keeps_pins)
{
	struct review *review = follow->review;
	for (size_t i = review->count; follow->status == 0 && i-- > 0;) {
		struct change *change = review->changes[i];
		bool is_pinned = bases_is_unchanged(review, change);
		if (change->git_dir || !change->is_in_layer || change->is_kept ||
		    (is_pinned && keeps_pins))
			continue;
		if (change->is_merged)
			take_merge(follow, change);
		else if (S_ISDIR(change->own.st_mode)
				 ? !S_ISDIR(change->host.st_mode) &&
					   (is_pinned ||
					    (change->has_children && !change->is_made_inside &&
					     review->changes[change->first]->is_taken_out))
				 : is_pinned || (change->is_same &&
						 bases_host_has_changed(review, change)))
			follow_take_out(follow, change);
	}
}

static void report_conflicts(struct review *review, struct text *report)
{
	size_t count = 0;
	const struct change *change;
	FOR_EACH_CHANGE (change, review) {
		if (!(change->is_spent || (change->is_conflict && change_is_shown(change))) ||
		    change->is_kept || change->is_taken_out ||
		    !layer_is_recent(review->layer, &change->host) ||
		    count++ >= CONFLICTS_NAMED_MAX)
			continue;
		text_put(report, change->is_spent
					 ? "the sandbox can't see your new "
					 : "conflict: you and the sandbox have both changed ");
		text_put_printable(report, review_name(review, change));
		text_put(
			report,
			change->is_spent
				? ", since it removed its own after a snapshot. An apply leaves yours as it is\n"
				: ", so it goes on with its own\n");
	}
}

int follow_host(struct layer *layer, const int *mount_fds, struct text *report, struct error *err)
{
	AUTO_REVIEW struct review review = REVIEW_CLOSED;
	struct follow follow = { &review, mount_fds };
	review.skips_new_folders = true;
	if (mirror_write_back(layer, err) < 0 || review_open(&review, layer, err) < 0)
		return err->code;
	note(&follow, shadows_renew(&review, mount_fds));
	follow_files(&follow, pins_follow_checkout(&follow, report));
	report_conflicts(&review, report);
	bases_renew(&review);
	if (pool_check(&review.pool, err) < 0 || shadows_save(&review, err) < 0 ||
	    records_save(layer->data_fd, LAYER_STAMPS, review.stamps, true, err) < 0)
		return err->code;
	if (follow.status < 0)
		return fail(err, follow.status, "bring your changes into %s", layer->path);
	return libgit2_check(err);
}
