#include "changes/revert.h"

#include <stdio.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/path.h"
#include "workspace/aside.h"
#include "workspace/bounds.h"
#include "workspace/git_files.h"
#include "workspace/place.h"

#define UNDONE_SUFFIX ".hutch-undone"

enum phase {
	PHASE_REMOVE_FILES,
	PHASE_REMOVE_FOLDERS,
	PHASE_MAKE_FOLDERS,
	PHASE_WRITE_OBJECTS, /* before the refs that lead to them */
	PHASE_WRITE_FILES,
	PHASE_SET_MODES,
	PHASE_COUNT,
};

static bool is_in_phase(const struct revert_step *step, enum phase phase)
{
	const struct path_change *change = step->source;
	bool is_folder = path_change_is_folder(change);
	if (!step->target.mode)
		return phase == (is_folder ? PHASE_REMOVE_FOLDERS : PHASE_REMOVE_FILES);
	if (is_folder)
		return phase == PHASE_MAKE_FOLDERS || phase == PHASE_SET_MODES;
	bool is_object = path_change_role(change) == GIT_FILE_OBJECT;
	return phase == (is_object ? PHASE_WRITE_OBJECTS : PHASE_WRITE_FILES);
}

/* The plan was made a moment ago. Removing one name of a file changes the ctime of its others. */
static bool is_as_planned(int folder_fd, const char *name, const struct entry *planned)
{
	struct stat st;
	if (fstatat(folder_fd, name, &st, AT_SYMLINK_NOFOLLOW) < 0)
		return !planned->mode;
	const struct entry now = entry_of(&st);
	return now.inode == planned->inode && now.mtime_ns == planned->mtime_ns &&
	       now.mode == planned->mode;
}

static int change_file(struct revert *revert, struct revert_step *step, int folder_fd,
		       const char *name)
{
	if (!is_as_planned(folder_fd, name, &step->now))
		return -EEXIST;
	if (!step->target.mode)
		return unlinkat(folder_fd, name, 0) < 0 ? -errno : 0;
	if (entry_has_content(&step->now) && !(step->now.flags & ENTRY_KEPT)) {
		step->kept_at = pool_printf(&revert->pool, "%s" UNDONE_SUFFIX, step->source->path);
		if (renameat2(folder_fd, name, folder_fd, path_name(step->kept_at),
			      RENAME_NOREPLACE) < 0)
			return -errno;
	}
	return place_file(folder_fd, name, &step->target, NULL, &revert->workspace->survey.store);
}

/* A folder that holds something of the user's, or what no checkpoint has, stays. */
static int change_folder(const struct revert_step *step, enum phase phase, int folder_fd,
			 const char *name)
{
	if (phase == PHASE_REMOVE_FOLDERS)
		return unlinkat(folder_fd, name, AT_REMOVEDIR) < 0 && errno == EACCES ? -EACCES : 0;
	if (phase == PHASE_MAKE_FOLDERS)
		return mkdirat(folder_fd, name, 0700) < 0 && errno != EEXIST ? -errno : 0;
	AUTO_CLOSE int fd = open_exact(folder_fd, name, O_PATH | O_DIRECTORY);
	return fd < 0 ? fd : place_attributes(fd, &step->target);
}

static int take_step(struct revert *revert, struct revert_step *step, enum phase phase)
{
	const char *path = step->source->path, *name = path_name(path);
	AUTO_CLOSE int folder_fd = place_open_parent(path, step->target.mode != 0);
	if (folder_fd < 0)
		return folder_fd == -ENOENT ? 0 : folder_fd;

	/* Where the host allows no user namespace, a read-only folder is so to us too. */
	struct stat st = { 0 };
	bool is_opened = faccessat(folder_fd, ".", W_OK, AT_EACCESS) < 0 &&
			 fstat(folder_fd, &st) == 0 && survey_open_up(folder_fd);
	int status = path_change_is_folder(step->source)
			     ? change_folder(step, phase, folder_fd, name)
			     : change_file(revert, step, folder_fd, name);
	const struct entry folder = entry_of(&st);
	if (is_opened)
		place_attributes(folder_fd, &folder);
	return status;
}

static int keep_other_side(struct revert *revert, struct revert_step *step, struct error *err)
{
	const struct store *store = &revert->workspace->survey.store;
	const struct entry *old = &step->source->old;
	struct aside aside = { ASIDE_CONFLICT, step->source->path, "the other side of a conflict",
			       .mode = old->mode };
	AUTO_TEXT struct text content = { 0 };
	if (!entry_has_content(old))
		return 0;
	int status = store_read(store, old, BOUND_CHECKPOINT_BYTES, &content);
	if (status < 0)
		return fail(err, status, "read the checkpoint of %s", aside.path);
	status = aside_save(&revert->pool, store->state_folder, &aside, &content, err);
	step->kept_at = aside.kept_at;
	return status;
}

int revert_apply(struct revert *revert, struct error *err)
{
	/* What is about to be replaced must survive a crash of the machine. */
	syncfs(revert->workspace->survey.store.fd);
	for (enum phase phase = 0; phase < PHASE_COUNT; phase++) {
		bool is_upward = phase == PHASE_REMOVE_FOLDERS || phase == PHASE_SET_MODES;
		for (size_t i = 0; i < revert->count; i++) {
			struct revert_step *step =
				&revert->steps[is_upward ? revert->count - 1 - i : i];
			int status = revert_step_acts(step) && is_in_phase(step, phase)
					     ? take_step(revert, step, phase)
					     : 0;
			if (status == -EEXIST || status == -ENOTDIR || status == -ELOOP ||
			    status == -EISDIR)
				step->action = REVERT_CONFLICT;
			else if (status < 0)
				return fail(err, status, "put back %s", step->source->path);
		}
	}
	for (struct revert_step *step = revert->steps; step < revert->steps + revert->count; step++)
		if (step->action == REVERT_CONFLICT && keep_other_side(revert, step, err) < 0)
			return err->code;
	return 0;
}
