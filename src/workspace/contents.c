/* Reads the files that are new to a manifest: to tell secrets, and to copy them into a pack. */
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/parallel.h"
#include "base/path.h"
#include "base/progress.h"
#include "workspace/blank.h"
#include "workspace/bounds.h"
#include "workspace/git_files.h"
#include "workspace/rules.h"
#include "workspace/secrets.h"
#include "workspace/survey.h"

/* Smaller files are gathered into one write. Larger ones start on a block, so that it can be
 * shared. */
#define SMALL_BYTES (256 * KIB)
#define BLOCK_BYTES (4 * KIB)
#define PROGRESS_BYTES_MIN (512 * MIB)
#define FILES_PER_JOB 64
#define GATHERED UINT64_MAX /* in place of a pack, for content that is yet to be written */

/* Some of one folder's files. */
struct job {
	struct folder *folder;
	size_t first, end;
};

struct reading {
	struct survey *survey;
	struct error *err;
	struct text jobs;        /* an array */
	uint64_t file_bytes_max; /* that fits the bounds */
	bool stores;
	uint64_t pack;
	int pack_fd;
	atomic_uint_fast64_t pack_bytes;
	atomic_bool has_failed;
	struct progress progress;
};

static void give_up(struct reading *reading, int code, const char *action, const char *path)
{
	reading->has_failed = true;
	survey_fail(reading->survey, reading->err, code, action, path);
}

/* The watch needs host-run files and refs wherever they lie. */
static bool is_wanted(const struct folder *folder, const struct entry *entry, uint64_t bytes_max)
{
	if (!entry_has_content(entry) || folder_has(folder, ENTRY_CLOSED | ENTRY_SKIPPED))
		return false;
	if ((entry->flags & (ENTRY_HOST_RUN | ENTRY_REF)) && entry->size <= SURVEY_READ_BYTES_MAX)
		return true;
	if (!folder_has(folder, ENTRY_IN_GIT))
		bytes_max = min_u64(bytes_max, BOUND_FILE_BYTES);
	return entry->size <= bytes_max && (!folder_has(folder, ENTRY_BULK) || entry->content.pack);
}

static bool must_store(const struct reading *reading, const struct folder *folder,
		       const struct entry *entry)
{
	return reading->stores && !(entry->flags & ENTRY_KEPT) &&
	       is_wanted(folder, entry, reading->file_bytes_max);
}

/* Adds up what is wanted and not yet kept, and returns that with what is kept. */
static uint64_t measure(const struct survey *survey, uint64_t bytes_max, uint64_t *new_bytes)
{
	uint64_t kept_bytes = *new_bytes = 0;
	FOR_EACH_FOLDER (folder, &survey->manifest)
		FOR_EACH_FILE (file, folder)
			if (file->entry.flags & ENTRY_KEPT)
				kept_bytes += file->entry.size;
			else if (is_wanted(folder, &file->entry, bytes_max))
				*new_bytes += file->entry.size;
	return kept_bytes + *new_bytes;
}

static bool has_larger_pack(const struct survey *survey)
{
	FOR_EACH_FOLDER (folder, &survey->manifest)
		if (folder_has(folder, ENTRY_IN_GIT) && folder->entry.size > BOUND_CHECKPOINT_BYTES)
			return true;
	return false;
}

/* The largest files are left out until the rest fits the bound, and half of the free space. */
static uint64_t fit_bounds(struct reading *reading)
{
	struct statvfs space;
	uint64_t room = UINT64_MAX, new_bytes;
	reading->file_bytes_max = BOUND_CHECKPOINT_BYTES;
	uint64_t all_bytes = measure(reading->survey, reading->file_bytes_max, &new_bytes);
	if (new_bytes > 0 && fstatvfs(reading->survey->store.fd, &space) == 0 && space.f_blocks > 0)
		room = space.f_bavail * space.f_frsize / 2;
	struct rlimit file_size;
	if (new_bytes > 0 && getrlimit(RLIMIT_FSIZE, &file_size) == 0)
		room = min_u64(room, file_size.rlim_cur / 2);
	while (new_bytes > 0 && reading->file_bytes_max > 0 &&
	       (all_bytes > BOUND_CHECKPOINT_BYTES || new_bytes > room))
		all_bytes = measure(reading->survey, reading->file_bytes_max /= 2, &new_bytes);
	if (reading->file_bytes_max < BOUND_CHECKPOINT_BYTES || has_larger_pack(reading->survey))
		reading->survey->left_out_bytes = reading->file_bytes_max + 1;
	return new_bytes;
}

static bool may_be_key(const struct folder *folder, const struct file *file)
{
	if (file->entry.size > SECRETS_FILE_BYTES_MAX || !S_ISREG(file->entry.mode))
		return false;
	if (folder->entry.flags & ENTRY_IN_GIT)
		return !strstr(folder->path, "/objects/");

	/* A development server keeps a key of its own making there, and `npm ci` must be able to
	 * remove it. */
	if (strstr(folder->path, "/node_modules/."))
		return false;
	return !folder_has(folder, ENTRY_BULK) || !rules_is_output(file->name);
}

/* `text` is the file's content if `is_read`. What can't be read may be anything. */
static uint32_t judge(const struct folder *folder, int folder_fd, const struct file *file,
		      struct text *text, bool is_read)
{
	const struct file_path path = folder_path(folder, file->name);
	const struct folder *git = folder_git(folder);
	enum git_file role =
		git ? git_file_role(path_below(path.text, git->path), false) : GIT_FILE_OTHER;
	bool has_urls = role == GIT_FILE_LOG || role == GIT_FILE_CONFIG;
	unsigned traits = role == GIT_FILE_BACKUP ? RULE_SECRET : rules_secret(path.text).traits;
	if (S_ISLNK(file->entry.mode))
		return traits ? ENTRY_SECRET : 0;
	if (file->entry.size == 0)
		return traits ? ENTRY_TOKENS : 0;
	if (traits & RULE_SECRET)
		return ENTRY_SECRET;
	if (!traits && !has_urls && !may_be_key(folder, file))
		return 0;

	int status = is_read ? 0 : read_exact(folder_fd, file->name, SURVEY_READ_BYTES_MAX, text);
	if (status == -ENOENT)
		return ENTRY_RACY;
	if (status < 0)
		return error_is_transient(status) ? ENTRY_UNREAD : ENTRY_SECRET;
	AUTO_TEXT struct text rest = { 0 };
	if (traits)
		return ENTRY_TOKENS;
	if (secrets_recognize(text_string(text)))
		return ENTRY_SECRET;
	if (role == GIT_FILE_CONFIG && (strcasestr(text_string(text), "extraheader") ||
					strcasestr(text_string(text), "password")))
		return ENTRY_TOKENS;
	return has_urls && blank_urls(text_string(text), text->size, &rest) ? ENTRY_TOKENS : 0;
}

static uint64_t reserve(struct reading *reading, uint64_t size)
{
	uint64_t offset = atomic_fetch_add(&reading->pack_bytes, size);
	if (reading->progress.total_bytes > 0) {
		pthread_mutex_lock(&reading->survey->lock);
		progress_add(&reading->progress, size);
		pthread_mutex_unlock(&reading->survey->lock);
	}
	return offset;
}

static int store_large(struct reading *reading, int folder_fd, struct file *file)
{
	struct entry *entry = &file->entry;
	AUTO_CLOSE int fd = open_regular(folder_fd, file->name, O_RDONLY);
	if (fd < 0)
		return fd;
	if (entry->content.size == entry->size &&
	    store_holds(&reading->survey->store, entry->content, fd, 0))
		return 0;
	uint64_t offset = (reserve(reading, entry->size + BLOCK_BYTES) + BLOCK_BYTES - 1) /
			  BLOCK_BYTES * BLOCK_BYTES;
	int status = store_copy_range(fd, 0, reading->pack_fd, offset, entry->size);
	if (status == 0)
		entry->content = (struct content){ reading->pack, offset, entry->size };
	return status;
}

static int read_small_file(int folder_fd, const struct file *file, struct text *text)
{
	size_t size = file->entry.size;
	if (!text_reserve(text, size + 1))
		return -ENOMEM;
	AUTO_CLOSE int fd = S_ISLNK(file->entry.mode)
				    ? -1
				    : open_exact(folder_fd, file->name, O_RDONLY | O_NONBLOCK);
	if (fd < 0 && !S_ISLNK(file->entry.mode))
		return fd;

	/* What has become a FIFO meanwhile can't be read at an offset. */
	ssize_t got = fd < 0 ? readlinkat(folder_fd, file->name, text->data, size + 1)
			     : pread(fd, text->data, size + 1, 0);
	if (got < 0)
		return -errno;
	text->data[text->size = (size_t)got] = '\0';
	return text->size == size ? 0 : -ENODATA;
}

static int gather_small(const struct reading *reading, int folder_fd, struct file *file,
			struct text *text, struct text *gathered)
{
	struct entry *entry = &file->entry,
		     earlier = { .content = entry->content, .flags = ENTRY_KEPT };
	int status = read_small_file(folder_fd, file, text);
	if (status < 0)
		return status;
	AUTO_TEXT struct text kept = { 0 };
	if (earlier.content.pack && earlier.content.size == text->size &&
	    store_read(&reading->survey->store, &earlier, SMALL_BYTES, &kept) == 0 &&
	    memcmp(text_string(&kept), text->data, text->size) == 0)
		return 0;
	entry->content = (struct content){ GATHERED, gathered->size, text->size };
	text_add(gathered, text->data, text->size);
	return 0;
}

static void write_gathered(struct reading *reading, const struct job *job,
			   const struct text *gathered)
{
	uint64_t offset = reserve(reading, gathered->size);
	int status = gathered->failed ? -ENOMEM : 0;
	for (size_t done = 0; status == 0 && done < gathered->size;) {
		ssize_t size = pwrite(reading->pack_fd, gathered->data + done,
				      gathered->size - done, (off_t)(offset + done));
		status = size < 0 ? -errno : 0;
		done += size < 0 ? 0 : (size_t)size;
	}
	if (status < 0)
		give_up(reading, status, "write a checkpoint in", reading->survey->store.path);
	for (size_t i = job->first; i < job->end; i++) {
		struct entry *entry = &job->folder->files[i].entry;
		if (entry->content.pack != GATHERED)
			continue;
		entry->content.pack = status < 0 ? 0 : reading->pack;
		entry->content.offset += offset;
		entry->flags &= status < 0 ? ~(uint32_t)ENTRY_KEPT : ~0U;
	}
}

static void read_file(struct reading *reading, const struct folder *folder, int folder_fd,
		      struct file *file, struct text *text, struct text *gathered)
{
	struct entry *entry = &file->entry;
	bool is_small = entry->size <= SMALL_BYTES, is_read = false;
	text->size = 0;
	if (must_store(reading, folder, entry)) {
		int status = is_small ? gather_small(reading, folder_fd, file, text, gathered)
				      : store_large(reading, folder_fd, file);
		/* What has passed may not be what is kept. */
		if (status == 0)
			entry->flags = (entry->flags & ~(uint32_t)ENTRY_PASSED) | ENTRY_KEPT |
				       ENTRY_NEWLY_KEPT;
		else if (error_is_transient(status) || status == -ENOSPC || status == -EDQUOT ||
			 status == -EFBIG)
			give_up(reading, status, "make a checkpoint of", folder->path);
		if (status == 0)
			reading->survey->has_changed = true;
		is_read = is_small && status == 0;
		text->size = is_read ? text->size : 0;
	}
	if (entry->flags & ENTRY_UNREAD) {
		uint32_t verdict = judge(folder, folder_fd, file, text, is_read);
		entry->flags = (entry->flags & ~(uint32_t)ENTRY_UNREAD) | verdict;
		if (verdict & ENTRY_UNREAD)
			give_up(reading, -EIO, "look for secrets in", folder->path);
	}
}

static void do_job(void *context, size_t index)
{
	struct reading *reading = context;
	const struct job *job = (const struct job *)(void *)reading->jobs.data + index;
	if (reading->survey->is_cancelled && reading->survey->is_cancelled())
		give_up(reading, -ECANCELED, "survey", job->folder->path);
	AUTO_CLOSE int fd = reading->has_failed ? -1 : survey_open_folder(job->folder, O_PATH);
	if (error_is_transient(fd))
		give_up(reading, fd, "survey", job->folder->path);
	AUTO_TEXT struct text text = { 0 }, gathered = { 0 };
	for (size_t i = job->first; fd >= 0 && i < job->end; i++)
		read_file(reading, job->folder, fd, &job->folder->files[i], &text, &gathered);
	write_gathered(reading, job, &gathered);
}

static void find_jobs(struct reading *reading, bool *has_content)
{
	FOR_EACH_FOLDER (folder, &reading->survey->manifest) {
		for (size_t i = 0; i < folder->file_count; i++) {
			const struct entry *entry = &folder->files[i].entry;
			if (!(entry->flags & ENTRY_UNREAD) && !must_store(reading, folder, entry))
				continue;
			struct job job = { folder, i,
					   min_u64(i + FILES_PER_JOB, folder->file_count) };
			text_add(&reading->jobs, (const char *)&job, sizeof(job));
			*has_content = reading->stores;
			i = job.end - 1;
		}
	}
}

int contents_read(struct survey *survey, bool stores, struct error *err)
{
	struct reading reading = { survey, err, .stores = stores, .pack_fd = -1,
				   .progress.label = "making a checkpoint" };
	uint64_t new_bytes = stores ? fit_bounds(&reading) : 0;
	if (new_bytes >= PROGRESS_BYTES_MIN && isatty(STDERR_FILENO))
		reading.progress.total_bytes = new_bytes;
	bool needs_pack = false;
	find_jobs(&reading, &needs_pack);
	err->code = 0;
	if (needs_pack) {
		reading.pack = store_new_id(&survey->store);
		reading.pack_fd =
			store_create(&survey->store, store_name(STORE_PACKS, reading.pack).text);
	}
	if (reading.jobs.failed || (needs_pack && reading.pack_fd < 0))
		fail(err, reading.jobs.failed ? -ENOMEM : reading.pack_fd,
		     "write a checkpoint in %s", survey->store.path);
	else
		parallel_for(reading.jobs.size / sizeof(struct job), do_job, &reading);

	progress_end(&reading.progress);
	if (reading.pack_fd >= 0 && reading.pack_bytes == 0)
		unlinkat(survey->store.fd, store_name(STORE_PACKS, reading.pack).text, 0);
	survey->stored_bytes += reading.pack_bytes;
	close_fd(&reading.pack_fd);
	text_free(&reading.jobs);
	return err->code;
}
