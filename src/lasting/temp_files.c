#include "lasting/temp_files.h"

#include "base/helper.h"
#include "base/path.h"
#include "base/walk.h"
#include "init/notify.h"
#include "store/layer.h"

#define ENTRIES_MAX 4096
#define BYTES_MAX (64 * MIB)
#define DEPTH_MAX 64

struct tally {
	const struct identity *identity;
	size_t entries;
	uint64_t bytes;
};

/* Each start writes these anew. */
static bool is_ours(const struct walk_entry *entry)
{
	return same(entry->path, PLAN_GIT_COPIES) || same(entry->path, PLAN_GUIDE_FOLDER);
}

/* A copy would belong to the command, so that must be the owner, and able to read it. It would also
 * part a hard link. */
static int check_entry(const struct walk_entry *entry, void *context, struct error *err)
{
	struct tally *tally = context;
	const struct stat *st = &entry->st;
	mode_t needed = S_ISDIR(st->st_mode) ? S_IRUSR | S_IXUSR : S_IRUSR;
	tally->bytes += (uint64_t)st->st_blocks * S_BLKSIZE;
	if (is_ours(entry))
		return 0;
	if (++tally->entries > ENTRIES_MAX || tally->bytes > BYTES_MAX ||
	    entry->depth > DEPTH_MAX || st->st_uid != tally->identity->host_uid ||
	    st->st_gid != tally->identity->host_gid || (st->st_mode & needed) != needed ||
	    (!S_ISDIR(st->st_mode) && st->st_nlink > 1))
		return -EFBIG;
	return S_ISDIR(st->st_mode) ? walk_folder(entry, check_entry, tally, err) : 0;
}

int temp_files_keep(const struct supervisor *supervisor)
{
	const struct layout *layout = &supervisor->plan->layout;
	struct tally tally = { &supervisor->plan->identity };
	int scratch_fd = supervisor->handles.scratch_fd;
	for (const struct step *step = layout->steps; step < layout->steps + layout->count;
	     step++) {
		const struct walk_entry top = walk_top(scratch_fd, step->source, step->path);
		if (step->kind == STEP_PRIVATE &&
		    walk_folder(&top, check_entry, &tally, &(struct error){ 0 }) < 0)
			return -EFBIG;
	}
	int fd = fcntl(scratch_fd, F_DUPFD_CLOEXEC, 0);
	return fd < 0 ? -errno : fd;
}

/* tree_copy_attributes() would need /proc/self, which we lack in there. Nothing runs inside yet
 * that could put a link in a copy's place. */
static int finish_copy(const struct walk_entry *entry, int to_fd, const char *name, void *context)
{
	(void)context;
	const struct stat *st = &entry->st;
	const struct timespec times[] = { st->st_atim, st->st_mtim };
	mode_t kept = 0777 | S_ISVTX | (S_ISDIR(st->st_mode) ? S_ISGID : 0);
	int status = S_ISDIR(st->st_mode) || S_ISREG(st->st_mode)
			     ? layer_copy_xattrs(entry->folder_fd, to_fd, name)
			     : 0;
	if (status < 0)
		return status;
	if (!S_ISLNK(st->st_mode) && fchmodat(to_fd, name, st->st_mode & kept, 0) < 0)
		return -errno;
	return utimensat(to_fd, name, times, AT_SYMLINK_NOFOLLOW) < 0 ? -errno : 0;
}

static int bring_folder(const struct walk_entry *folder, int outer_fd, struct error *err);

/* What the new start has made stays. */
static int bring_entry(const struct walk_entry *entry, void *context, struct error *err)
{
	const int to_fd = *(const int *)context;
	struct stat there;
	if (is_ours(entry) || tree_stat(to_fd, entry->name, &there) < 0)
		return 0;
	if (there.st_mode)
		return S_ISDIR(there.st_mode) && S_ISDIR(entry->st.st_mode)
			       ? bring_folder(entry, to_fd, err)
			       : 0;
	const struct walk_entry top = walk_top(entry->folder_fd, entry->name, entry->name);
	return walk_copy(&top, to_fd, &(struct walk_copier){ .finish = finish_copy }, err);
}

static int bring_folder(const struct walk_entry *folder, int outer_fd, struct error *err)
{
	AUTO_CLOSE int fd = open_exact(outer_fd, folder->name, O_PATH | O_DIRECTORY);
	return fd < 0 ? fail(err, fd, "open %s", folder->path)
		      : walk_folder(folder, bring_entry, &fd, err);
}

struct job {
	int kept_fd;
	const struct supervisor *supervisor;
};

static int bring_all(void *context, struct error *err)
{
	const struct job *job = context;
	const struct supervisor *supervisor = job->supervisor;
	const struct layout *layout = &supervisor->plan->layout;
	if (notify_imitate(&supervisor->handles, &supervisor->plan->identity) < 0)
		return fail(err, -EPERM, "enter the sandbox");
	for (const struct step *step = layout->steps; step < layout->steps + layout->count;
	     step++) {
		const struct walk_entry top = walk_top(job->kept_fd, step->source, step->path);
		if (step->kind == STEP_PRIVATE &&
		    bring_folder(&top, supervisor->handles.scratch_fd, err) < 0)
			return err->code;
	}
	return 0;
}

int temp_files_bring(int kept_fd, const struct supervisor *supervisor, struct error *err)
{
	return helper_run((struct helper){ bring_all, &(struct job){ kept_fd, supervisor } }, err);
}
