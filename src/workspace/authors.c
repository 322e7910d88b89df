#include "workspace/authors.h"

#include <linux/magic.h>

#include "base/clock.h"
#include "base/fd.h"
#include "workspace/rules.h"
#include "workspace/tracked.h"

/* After so long with no pause, that the sandbox was writing says little of who wrote a file. */
#define BUSY_NS (INT64_C(500) * 1000000)
#define PAUSE_NS (INT64_C(100) * 1000000)

/* A page counts only as it becomes dirty, so a second write to it would go uncounted. */
void authors_flush(const struct survey *survey)
{
	FOR_EACH_FOLDER (folder, &survey->manifest) {
		FOR_EACH_FILE (file, folder) {
			if (!(file->entry.flags & ENTRY_FRESH) ||
			    !(file->entry.flags & (ENTRY_SECRET | ENTRY_TOKENS)))
				continue;
			AUTO_CLOSE int folder_fd = survey_open_folder(folder, O_PATH);
			AUTO_CLOSE int fd = open_regular(folder_fd, file->name, O_RDONLY);
			sync_file_range(fd, 0, 0, SYNC_FILE_RANGE_WRITE);
		}
	}
}

void authors_count(struct authors *authors, struct write_counts counts, int64_t before_ns)
{
	struct span span = { authors->counted_ns, clock_real_ns(),
			     counts.disk != authors->counts.disk };
	bool has_grown = span.reached_disk || counts.calls != authors->counts.calls;
	authors->counts = counts;
	authors->counted_ns = before_ns;
	if (!has_grown)
		return;
	struct span *last =
		&authors->spans[(authors->span_count + AUTHORS_SPANS - 1) % AUTHORS_SPANS];
	if (authors->span_count > 0 && last->to_ns >= span.from_ns &&
	    last->reached_disk == span.reached_disk)
		last->to_ns = span.to_ns;
	else
		authors->spans[authors->span_count++ % AUTHORS_SPANS] = span;
}

static bool has_written(const struct authors *authors, int64_t from_ns, int64_t to_ns, long fs_type)
{
	bool counts_pages = fs_type == EXT4_SUPER_MAGIC || fs_type == XFS_SUPER_MAGIC ||
			    fs_type == BTRFS_SUPER_MAGIC || fs_type == F2FS_SUPER_MAGIC;
	for (size_t i = 0; i < min_u64(authors->span_count, AUTHORS_SPANS); i++) {
		const struct span *span = &authors->spans[i];
		if (to_ns >= span->from_ns && from_ns <= span->to_ns &&
		    (span->reached_disk || !counts_pages))
			return true;
	}
	return false;
}

static bool was_busy(const struct authors *authors, int64_t time_ns, long fs_type)
{
	for (int64_t to_ns = time_ns - BUSY_NS; to_ns < time_ns; to_ns += PAUSE_NS)
		if (!has_written(authors, to_ns - PAUSE_NS, to_ns, fs_type))
			return false;
	return true;
}

static bool has_same_content(const struct folder *folder, const struct file *a,
			     const struct file *b)
{
	AUTO_TEXT struct text one = { 0 }, other = { 0 };
	return a->entry.size == b->entry.size &&
	       survey_read(folder, a->name, SURVEY_READ_BYTES_MAX, &one) == 0 &&
	       survey_read(folder, b->name, SURVEY_READ_BYTES_MAX, &other) == 0 &&
	       one.size == other.size &&
	       memcmp(text_string(&one), text_string(&other), one.size) == 0;
}

static bool is_in_reach(const struct run *run, const char *path)
{
	return run_can_change(run, path) && !run_holder(run, RUN_LATE, path);
}

uint32_t authors_find(void *context, const struct folder *folder, const struct file *file)
{
	const struct authors *authors = context;
	const struct entry *entry = file ? &file->entry : &folder->entry;
	if (!is_in_reach(authors->run, file ? folder_path(folder, file->name).text : folder->path))
		return ENTRY_USERS;
	long fs_type = folder->root->fs_type;
	bool was_writing = has_written(authors, entry->ctime_ns, entry->ctime_ns, fs_type);
	if (!file || !(entry->flags & (ENTRY_SECRET | ENTRY_TOKENS)))
		return was_writing ? ENTRY_OWN : ENTRY_USERS;

	/* Making an empty file or a link, or sharing another's blocks, counts as no write. */
	if (entry->size == 0 || S_ISLNK(entry->mode))
		return ENTRY_OWN;
	FOR_EACH_FILE (other, folder) {
		if (!(other->entry.flags & (ENTRY_SECRET | ENTRY_TOKENS))) {
			if (has_same_content(folder, file, other))
				return ENTRY_OWN;
		} else if (other != file && rules_is_copy_of(file->name, other->name) &&
			   !is_in_reach(authors->run, folder_path(folder, other->name).text)) {
			return ENTRY_USERS;
		}
	}
	if (!was_writing)
		return ENTRY_USERS;

	/* No one saves a secret in a build's own folder, where a cover would break the next build.
	 */
	bool is_doubtful = was_busy(authors, entry->ctime_ns, fs_type) &&
			   (entry->flags & ENTRY_SECRET) && !folder_has(folder, ENTRY_IGNORED);
	return is_doubtful ? ENTRY_OWN | ENTRY_DOUBTFUL : ENTRY_OWN;
}

void authors_report(struct workspace *workspace)
{
	AUTO_TRACKED struct tracked tracked = { 0 };
	FOR_EACH_FOLDER (folder, &workspace->survey.manifest) {
		FOR_EACH_FILE (file, folder) {
			if ((file->entry.flags & ENTRY_DOUBTFUL) == 0)
				continue;
			const struct file_path path = folder_path(folder, file->name);
			file->entry.flags &= ~(uint32_t)(ENTRY_DOUBTFUL | ENTRY_OWN);
			if (tracked_find(&tracked, folder, path.text, NULL) == UNTRACKED)
				findings_add(
					&workspace->findings, ACTION_REPORTED, path.text,
					"%s was saved while the command was busy writing, so it may be yours. This run could read it, and later ones can't. To share it: --read %s",
					path.text, path.text);
		}
	}
}
