/*
 * Writes changes to the host. Each file appears by one rename, and the layer is left whole until
 * all are there. So after a kill, what is done is no longer a change, and the rest is done as
 * before. The journal tells the gaps that we have made from the user's own changes.
 */
#include <stdio.h>
#include <unistd.h>

#include "base/path.h"
#include "changes/commands.h"

/* A branch must not come before its commits, nor HEAD before its branch. */
enum phase {
	PHASE_FILES,
	PHASE_INDEX,
	PHASE_REFS,
	PHASE_HEAD,
	PHASE_COUNT
};

static enum phase phase_of(const struct change *change)
{
	if (!change->git_dir || S_ISDIR(change->own.st_mode) || strstr(change->key, "/objects/"))
		return PHASE_FILES;
	if (same(path_name(change->path), "HEAD"))
		return PHASE_HEAD;
	return strstr(change->key, "refs") ? PHASE_REFS : PHASE_INDEX;
}

static bool is_to_apply(const struct change *change)
{
	return change->is_chosen && change_counts(change);
}

static bool must_clear(const struct change *change)
{
	return change->host.st_mode &&
	       (!change->own.st_mode ||
		S_ISDIR(change->host.st_mode) != S_ISDIR(change->own.st_mode));
}

/* The user may save a file after we have looked. */
static int check_unchanged(const struct change *change, int folder_fd, bool is_cleared)
{
	struct stat now;
	int status = tree_stat(folder_fd, path_name(change->path), &now);
	if (status < 0)
		return status;
	bool is_as_planned = is_cleared ? !now.st_mode : bases_is_as_planned(change, &now);
	return is_as_planned ? 0 : -ESTALE;
}

static int clear(const struct review *review, const struct change *change)
{
	AUTO_CLOSE int folder_fd =
		tree_open_parent(review->host_fds[change->root], change->path, O_PATH);
	int status = folder_fd < 0 ? folder_fd : check_unchanged(change, folder_fd, false);
	if (status < 0)
		return status;
	int flags = S_ISDIR(change->host.st_mode) ? AT_REMOVEDIR : 0;
	return unlinkat(folder_fd, path_name(change->path), flags) < 0 ? -errno : 0;
}

/* What root applies belongs to the owner of the file that it replaces, or else of its folder. */
static int set_attributes(const struct change *change, int folder_fd, const char *name, mode_t more)
{
	struct stat st = change->own, owner = change->host;
	if (!owner.st_mode && fstat(folder_fd, &owner) < 0)
		return -errno;
	st.st_uid = owner.st_uid;
	st.st_gid = owner.st_gid;
	st.st_mode |= more;
	if (change->content)
		st.st_atim.tv_nsec = st.st_mtim.tv_nsec = UTIME_NOW;
	return tree_copy_attributes(&st, folder_fd, name);
}

int apply_open_parent(int root_fd, const char *path, bool creates)
{
	int fd = tree_open_parent(root_fd, path, O_PATH);
	if (fd != -ENOENT || !creates || !strchr(path, '/'))
		return fd;
	AUTO_POOL struct pool pool = { 0 };
	const char *folder = path_parent(&pool, path);
	AUTO_CLOSE int outer_fd = apply_open_parent(root_fd, folder, true);
	struct stat st;
	if (outer_fd < 0 || fstat(outer_fd, &st) < 0 ||
	    mkdirat(outer_fd, path_name(folder), 0700) < 0)
		return outer_fd < 0 ? outer_fd : -errno;
	return tree_copy_attributes(&st, outer_fd, path_name(folder))
		       ?: tree_open_parent(root_fd, path, O_PATH);
}

static int write_draft(const struct change *change, int folder_fd, const char *draft)
{
	AUTO_CLOSE int fd = change->content
				    ? create_exact(folder_fd, draft, O_WRONLY | O_EXCL, 0600)
				    : tree_open_parent(change->own_fd, change->path, O_PATH);
	if (fd < 0)
		return fd;
	int status = change->content ? write_all(fd, change->content, change->content_size)
				     : tree_copy_file(fd, path_name(change->path), &change->own,
						      folder_fd, draft);

	/* After a power cut, the old content must not be gone while the new is yet to come. */
	if (status == 0 && S_ISREG(change->own.st_mode) && change->host.st_mode) {
		AUTO_CLOSE int written_fd = open_regular(folder_fd, draft, O_RDONLY);
		if (written_fd < 0)
			return written_fd;
		if (fdatasync(written_fd) < 0)
			return -errno;
	}
	return status ?: set_attributes(change, folder_fd, draft, 0);
}

static int place(const struct review *review, const struct change *change)
{
	const char *name = path_name(change->path);

	/* A ref that we have made up can lack its folder. */
	AUTO_CLOSE int folder_fd =
		apply_open_parent(review->host_fds[change->root], change->path, change->content);
	if (folder_fd < 0)
		return folder_fd;
	if (S_ISDIR(change->own.st_mode) && !S_ISDIR(change->host.st_mode) &&
	    mkdirat(folder_fd, name, 0700) < 0)
		return -errno;
	if (S_ISDIR(change->own.st_mode))
		return set_attributes(change, folder_fd, name, S_IRWXU);

	const char *draft = review->draft;
	unlinkat(folder_fd, draft, 0);
	int status = write_draft(change, folder_fd, draft)
			     ?: check_unchanged(change, folder_fd, must_clear(change));
	if (status == 0 && renameat(folder_fd, draft, folder_fd, name) < 0)
		status = -errno;
	if (status < 0)
		unlinkat(folder_fd, draft, 0);
	return status;
}

static int close_folder(const struct review *review, const struct change *change)
{
	AUTO_CLOSE int folder_fd =
		tree_open_parent(review->host_fds[change->root], change->path, O_PATH);
	return folder_fd < 0 ? folder_fd
			     : set_attributes(change, folder_fd, path_name(change->path), 0);
}

static int write_journal(struct review *review, struct error *err)
{
	const struct change *change;
	FOR_EACH_CHANGE (change, review)
		if (is_to_apply(change))
			records_set(&review->pool, review->journal, change->key,
				    bases_journal_entry(review, change));
	return pool_check(&review->pool, err)
		       ?: records_save(review->layer->data_fd, LAYER_JOURNAL, review->journal, true,
				       err);
}

static int explain(struct review *review, const struct change *change, int status,
		   struct error *err)
{
	return status == -ESTALE ? refuse(err, "%.300s changed while it was being applied",
					  review_name(review, change))
				 : fail(err, status, "apply %.300s", review_name(review, change));
}

int apply_write(struct review *review, struct error *err)
{
	const struct change *change;
	int status = write_journal(review, err);
	if (status < 0)
		return status;
	for (size_t i = review->count; i-- > 0;)
		if (is_to_apply(change = review->changes[i]) && must_clear(change) &&
		    (status = clear(review, change)) < 0)
			return explain(review, change, status, err);
	for (enum phase phase = 0; phase < PHASE_COUNT; phase++)
		FOR_EACH_CHANGE (change, review)
			if (is_to_apply(change) && change->own.st_mode &&
			    phase_of(change) == phase && (status = place(review, change)) < 0)
				return explain(review, change, status, err);
	for (size_t i = review->count; i-- > 0;)
		if (is_to_apply(change = review->changes[i]) && S_ISDIR(change->own.st_mode) &&
		    (status = close_folder(review, change)) < 0)
			return explain(review, change, status, err);
	for (size_t i = 0; i < review->layer->root_count; i++)
		if (syncfs(review->host_fds[i]) < 0)
			return fail(err, -errno, "sync %s", review->layer->roots[i]);
	return 0;
}
