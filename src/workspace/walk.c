/* One pass over the folders, on several threads. Each folder is the business of one thread. */
#include <linux/magic.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/dir.h"
#include "base/fd.h"
#include "base/parallel.h"
#include "base/path.h"
#include "workspace/git_files.h"
#include "workspace/rules.h"
#include "workspace/survey.h"

/* So many paths are looked at before other threads are started, and so many folders wait for them.
 */
#define SOLO_PATHS 300
#define QUEUE_WANTED 8

/* A file system that keeps only seconds may round by two. */
#define COARSE_TICK_NS INT64_C(2000000000)

/* What a folder passes on to those in it. */
#define INHERITED (ENTRY_IN_GIT | ENTRY_PACKAGES | ENTRY_PACKAGE)

struct walk {
	struct survey *survey;
	struct error *err;
	bool is_full, is_parallel;
	atomic_bool has_listed, has_failed;
	int64_t began_ns;
	uid_t uid;
	size_t solo_paths;

	pthread_mutex_t lock;
	pthread_cond_t has_news;
	struct text queue; /* an array of folders */
	atomic_size_t queued;
	size_t busy_threads;
};

/* The names in a folder, each after a byte with its DT_* type. */
struct listing {
	struct text names;
	const char **sorted;
	size_t count, folder_count;
};

static void listing_free(struct listing *listing)
{
	text_free(&listing->names);
	free((void *)listing->sorted);
}

static void give_up(struct walk *walk, int code, const struct folder *folder)
{
	walk->has_failed = true;
	survey_fail(walk->survey, walk->err, code, "survey", folder->path);
}

static struct entry entry_now(const struct walk *walk, const struct stat *st)
{
	struct entry entry = entry_of(st);
	if (entry.ctime_ns + (st->st_ctim.tv_nsec ? 0 : COARSE_TICK_NS) >= walk->began_ns)
		entry.flags |= ENTRY_RACY;
	return entry;
}

static bool is_unchanged(int folder_fd, const char *name, const struct entry *known)
{
	struct stat st;
	if ((known->flags & ENTRY_RACY) ||
	    fstatat(folder_fd, name, &st, AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH) < 0)
		return false;
	struct entry now = entry_of(&st);
	return entry_is_same(&now, known);
}

/* A link on the way can only make it seem changed, since the inode would differ. */
static bool folder_is_unchanged(const struct folder *folder)
{
	if (folder_has(folder, ENTRY_CLOSED))
		return false;
	if (folder->file_count == 0)
		return is_unchanged(folder->root->fd, folder->below, &folder->entry);
	AUTO_CLOSE int fd = survey_open_folder(folder, O_PATH);
	if (fd < 0 || !is_unchanged(fd, "", &folder->entry))
		return false;
	FOR_EACH_FILE (file, folder)
		if (!is_unchanged(fd, file->name, &file->entry))
			return false;
	return true;
}

static int compare_names(const void *a, const void *b)
{
	return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static int list_names(struct dir *dir, struct listing *listing)
{
	for (const char *name; (name = dir_next(dir)); listing->count++) {
		listing->folder_count += dir->type == DT_DIR;
		text_add(&listing->names, (const char *)&dir->type, 1);
		text_add(&listing->names, name, strlen(name) + 1);
	}
	listing->sorted = malloc((listing->count + 1) * sizeof(char *));
	if (listing->names.failed || !listing->sorted)
		return -ENOMEM;
	const char *at = listing->names.data;
	for (size_t i = 0; i < listing->count; i++, at += strlen(at + 1) + 2)
		listing->sorted[i] = at + 1;
	qsort((void *)listing->sorted, listing->count, sizeof(char *), compare_names);
	return dir->error;
}

static bool has_name(const struct listing *listing, const char *name)
{
	for (size_t i = 0; i < listing->count; i++)
		if ((listing->sorted[i][0] | ' ') == (name[0] | ' ') &&
		    strcasecmp(listing->sorted[i], name) == 0)
			return true;
	return false;
}

static bool has_file(const struct listing *listing, const char *name)
{
	const char *const *found = bsearch((const void *)&name, (const void *)listing->sorted,
					   listing->count, sizeof(char *), compare_names);
	return found && (*found)[-1] != DT_DIR;
}

/* It keeps its config's secrets, whatever else a command has taken from it. */
static bool is_submodules(const struct folder *folder, const struct listing *listing)
{
	const struct folder *git = folder_git(folder->parent);
	return git && after_prefix(path_below(folder->path, git->path), "modules/") &&
	       has_file(listing, "config");
}

/* What a folder is, by its place and the names in it. */
static uint32_t folder_kind(const struct folder *folder, const struct listing *listing)
{
	const struct folder *parent = folder->parent;
	uint32_t kind = parent ? parent->entry.flags & INHERITED : 0;
	if (strcasecmp(path_name(folder->path), ".git") == 0 || is_submodules(folder, listing) ||
	    (has_name(listing, "HEAD") &&
	     (has_name(listing, "commondir") ||
	      (has_name(listing, "objects") && has_name(listing, "refs")))))
		kind |= ENTRY_GIT | ENTRY_IN_GIT;
	if ((kind & ENTRY_PACKAGES) &&
	    (has_name(listing, "package.json") || ends_with(parent->name, "-packages")))
		kind |= ENTRY_PACKAGE;
	if (parent && rules_holds_packages(folder->name))
		kind |= ENTRY_PACKAGES;
	return kind;
}

static bool is_named(const struct manifest *manifest, const char *path, bool is_link)
{
	for (size_t i = 0; i < manifest->named.count; i++)
		if (path_within(path, manifest->named.items[i]) ||
		    (is_link && path_within(manifest->named.items[i], path)))
			return true;
	return false;
}

/* The flags that a file has by its path. */
static uint32_t classify(const struct survey *survey, const struct folder *folder, const char *name,
			 mode_t mode)
{
	bool is_link = S_ISLNK(mode),
	     is_plain = folder_has(folder, ENTRY_PACKAGE) && !folder_has(folder, ENTRY_IN_GIT);
	if (strcasecmp(name, ".git") == 0)
		return ENTRY_HOST_RUN;
	if ((is_plain && survey->manifest.named.count == 0) ||
	    ends_with(name, RULES_DISARMED_SUFFIX))
		return 0;

	const struct file_path whole = folder_path(folder, name);
	const char *path = whole.text, *below = path_below(path, folder->root->top->path);
	const struct folder *git = folder_git(folder);
	enum git_file role =
		git ? git_file_role(path_below(path, git->path), is_link) : GIT_FILE_OTHER;
	uint32_t flags = role == GIT_FILE_REF ? ENTRY_REF : 0;
	if (git_file_is_host_run(role) || is_named(&survey->manifest, path, is_link) ||
	    (!is_plain && git_file_is_project_file(role, path) &&
	     rules_host_run(below, is_link).traits))
		flags |= ENTRY_HOST_RUN;
	return flags;
}

bool walk_is_notable(const struct survey *survey, const struct entry *entry)
{
	return (entry->flags &
		(ENTRY_HOST_RUN | ENTRY_REF | ENTRY_SECRET | ENTRY_TOKENS | ENTRY_UNREAD)) ||
	       S_ISSOCK(entry->mode) || (S_ISREG(entry->mode) && entry->links > 1) ||
	       (survey->is_during_run && entry->content.pack);
}

static void note_departure(struct walk *walk, const struct entry *entry)
{
	/* Between runs, only a command's own files have something to take along. */
	if (!(entry->flags & ENTRY_OWN) && !walk->survey->is_during_run)
		return;
	struct departure departure = { entry->inode, entry->mtime_ns, entry->flags };
	pthread_mutex_lock(&walk->survey->lock);
	text_add(&walk->survey->departures, (const char *)&departure, sizeof(departure));
	pthread_mutex_unlock(&walk->survey->lock);
}

static void note_departures(struct walk *walk, const struct folder *folder)
{
	FOR_EACH_FILE (file, folder)
		note_departure(walk, &file->entry);
	for (size_t i = 0; i < folder->folder_count; i++)
		note_departures(walk, folder->folders[i]);
}

static struct entry file_entry(struct walk *walk, const struct folder *folder, const char *name,
			       const struct stat *st)
{
	struct entry entry = entry_now(walk, st);
	const struct file *known = folder_file(folder, name);
	struct entry old = known ? known->entry : (struct entry){ 0 };
	bool is_same = entry_is_same(&old, &entry), was_racy = old.flags & ENTRY_RACY;
	entry.content = old.content;
	entry.flags |= classify(walk->survey, folder, name, st->st_mode);
	/* There, a write through a mapping leaves the ctime as it is. */
	if ((entry.flags & ENTRY_HOST_RUN) && folder->root->fs_type == TMPFS_MAGIC)
		entry.flags |= ENTRY_RACY;
	if (is_same && !was_racy) {
		entry.flags |= old.flags & ~(uint32_t)(ENTRY_HOST_RUN | ENTRY_REF | ENTRY_PASSED);
		return entry;
	}

	/* An unlisted file that is older than the last listing was judged then. */
	if (!known && folder_has(folder, ENTRY_BULK) &&
	    entry.ctime_ns + COARSE_TICK_NS < folder->entry.mtime_ns)
		return entry;
	if (!(st->st_mode & (st->st_uid == walk->uid ? S_IRUSR : S_IROTH)))
		walk->survey->lacks_rights = true;
	entry.flags |= is_same ? old.flags & (ENTRY_OWN | ENTRY_USERS | ENTRY_FRESH |
					      ENTRY_SUSPECT | ENTRY_OF_RUN | ENTRY_DOUBTFUL)
			       : ENTRY_FRESH | (walk->survey->is_during_run ? ENTRY_OF_RUN : 0);

	/* A package's keys are its fixtures. But no command makes a secret one by adding a
	 * package.json. */
	bool is_public = folder_has(folder, ENTRY_PACKAGE) && !folder_has(folder, ENTRY_IN_GIT) &&
			 !(old.flags & (ENTRY_SECRET | ENTRY_TOKENS));
	if (entry_has_content(&entry) && !is_public && (folder->root->flags & ROOT_PROJECT))
		entry.flags |= ENTRY_UNREAD;
	return entry;
}

static void mark_dirty(struct folder *folder)
{
	folder->is_dirty = true;
	for (size_t i = 0; i < folder->folder_count; i++)
		mark_dirty(folder->folders[i]);
}

/* Returns 0, or a negative errno. */
static int take_files(struct walk *walk, struct folder *folder, int fd,
		      const struct listing *listing, struct entry *totals)
{
	struct file *files = malloc((listing->count - listing->folder_count + 1) * sizeof(*files));
	size_t count = 0, name_bytes = 1;
	int status = files ? 0 : -ENOMEM;
	for (size_t i = 0; status == 0 && i < listing->count; i++) {
		const char *name = listing->sorted[i];
		struct stat st;
		if (name[-1] == DT_DIR)
			continue;
		status = fstatat(fd, name, &st, AT_SYMLINK_NOFOLLOW) < 0 ? -errno : 0;
		if (status == -ENOENT || (status == 0 && S_ISDIR(st.st_mode))) {
			totals->flags |= ENTRY_RACY;
			status = 0;
		} else if (status == 0) {
			files[count] = (struct file){ file_entry(walk, folder, name, &st), name };
			totals->links++;
			totals->size += (uint64_t)st.st_size;
			if (folder_has(folder, ENTRY_BULK) &&
			    !walk_is_notable(walk->survey, &files[count].entry))
				continue;
			name_bytes += strlen(name) + 1;
			count++;
		}
	}
	char *names = status == 0 ? malloc(name_bytes) : NULL, *end = names;
	if (!names) {
		free(files);
		return status ?: -ENOMEM;
	}
	for (size_t i = 0; i < count; i++) {
		char *name = end;
		end = stpcpy(end, files[i].name) + 1;
		files[i].name = name;
	}

	struct folder next = { .files = files, .file_count = count };
	FOR_EACH_FILE (old, folder) {
		const struct file *new = folder_file(&next, old->name);
		if (!new || !entry_is_same(&old->entry, &new->entry))
			note_departure(walk, &old->entry);
	}
	free(folder->files);
	free(folder->names);
	folder->files = realloc(files, (count + 1) * sizeof(*files)) ?: files;
	folder->file_count = count;
	folder->names = names;
	return 0;
}

static int take_folders(struct walk *walk, struct folder *folder, const struct listing *listing)
{
	struct folder next = { .folders = malloc((listing->folder_count + 1) *
						 sizeof(struct folder *)) };
	int status = next.folders ? 0 : -ENOMEM;
	for (size_t i = 0; status == 0 && i < listing->count; i++) {
		if (listing->sorted[i][-1] != DT_DIR || folder_child(&next, listing->sorted[i]))
			continue;
		struct folder *child = folder_child(folder, listing->sorted[i]);
		if (!child && (child = folder_new(folder, listing->sorted[i]))) {
			child->entry.mode = S_IFDIR;
			child->entry.flags =
				ENTRY_NEW | (folder->entry.flags & (ENTRY_IGNORED | ENTRY_BULK));
			child->entry.flags |= rules_holds_packages(child->name) ? ENTRY_BULK : 0;
		}
		if (!child) {
			status = -ENOMEM;
			break;
		}
		child->index = next.folder_count;
		next.folders[next.folder_count++] = child;
	}
	for (size_t i = 0; i < folder->folder_count; i++) {
		if (!folder_child(&next, folder->folders[i]->name)) {
			note_departures(walk, folder->folders[i]);
			folder_free(folder->folders[i]);
		}
	}
	free(folder->folders);
	folder->folders = next.folders;
	folder->folder_count = next.folder_count;
	return status;
}

static bool is_skipped(const struct survey *survey, const struct folder *folder)
{
	if (!folder->parent)
		return false;
	if ((folder->root->flags & ROOT_SHALLOW) &&
	    !is_named(&survey->manifest, folder->path, true) &&
	    !folder_has(folder->parent, ENTRY_IN_GIT) && !same(folder->name, ".git"))
		return true;
	return strlen(folder->path) > MANIFEST_PATH_BYTES_MAX ||
	       strings_have(&survey->skipped, folder->path);
}

static int take_listing(struct walk *walk, struct folder *folder, struct dir *dir, struct entry now)
{
	__attribute__((cleanup(listing_free))) struct listing listing = { 0 };
	int status = list_names(dir, &listing);
	if (status < 0)
		return status;

	uint32_t old = folder->entry.flags, kind = folder_kind(folder, &listing);
	if ((old ^ kind) & (INHERITED | ENTRY_GIT))
		mark_dirty(folder);
	bool is_new_git =
		(kind & ENTRY_GIT) && (!(old & ENTRY_GIT) || now.inode != folder->entry.inode);
	folder->entry.flags = kind | (old & (ENTRY_IGNORED | ENTRY_BULK | ENTRY_NEW)) |
			      (is_new_git ? ENTRY_FRESH : old & (ENTRY_OWN | ENTRY_FRESH));
	if (now.inode != folder->entry.inode)
		folder->entry.mtime_ns = folder->watch = 0;

	now.size = now.links = 0;
	status = take_files(walk, folder, dir->fd, &listing, &now)
			 ?: take_folders(walk, folder, &listing);
	now.flags |= folder->entry.flags;
	now.mtime_ns = walk->began_ns;
	if (status == 0)
		folder->entry = now;
	return status;
}

static int list_folder(struct walk *walk, struct folder *folder)
{
	AUTO_DIR struct dir dir;
	struct stat st;
	dir_open(&dir, folder->root->fd, folder->below[0] ? folder->below : ".");
	if (dir.error < 0 || fstat(dir.fd, &st) < 0)
		return dir.error ?: -errno;
	return take_listing(walk, folder, &dir, entry_now(walk, &st));
}

/* Keeps the lists of a folder that can't be read: that says nothing of what is in it. */
static int note_closed(struct walk *walk, struct folder *folder)
{
	AUTO_CLOSE int fd = survey_open_folder(folder, O_PATH);
	struct stat st;
	if (fd >= 0 && fstat(fd, &st) == 0) {
		if (walk->survey->opens_up && survey_open_up(fd))
			return list_folder(walk, folder);
		folder->entry.mode = st.st_mode;
		folder->entry.uid = st.st_uid;
		folder->entry.ctime_ns = clock_ns(st.st_ctim);
	}
	folder->entry.flags |= ENTRY_CLOSED;
	walk->survey->lacks_rights = true;
	return 0;
}

static void update_folder(struct walk *walk, struct folder *folder)
{
	struct entry old = folder->entry;
	int status = folder->root->fd < 0 ? -ENOENT : list_folder(walk, folder);
	if (status == -EACCES || status == -EPERM)
		status = note_closed(walk, folder);
	folder->is_dirty = false;
	if (folder_has(folder, ENTRY_CLOSED) && (old.flags & ENTRY_CLOSED) &&
	    entry_is_same(&old, &folder->entry))
		return;
	walk->has_listed = walk->survey->has_changed = true;

	/* It has gone since its parent was listed, which the next pass will show. */
	if (status == -ENOENT || status == -ENOTDIR || status == -ELOOP || status == -ESTALE)
		folder->entry.flags |= ENTRY_RACY;
	else if (status < 0)
		give_up(walk, status, folder);
}

static bool offer(struct walk *walk, struct folder *folder)
{
	if (walk->is_parallel
		    ? walk->queued >= QUEUE_WANTED ||
			      folder->folder_count + folder->file_count + folder->is_dirty == 0
		    : walk->solo_paths < SOLO_PATHS)
		return false;
	pthread_mutex_lock(&walk->lock);
	text_add(&walk->queue, (const char *)&folder, sizeof(struct folder *));
	bool is_queued = !walk->queue.failed;
	walk->queued += is_queued;
	pthread_mutex_unlock(&walk->lock);
	pthread_cond_signal(&walk->has_news);
	return is_queued;
}

static void visit(struct walk *walk, struct folder *folder)
{
	if (is_skipped(walk->survey, folder)) {
		while (folder->folder_count > 0)
			folder_free(folder->folders[--folder->folder_count]);
		folder->file_count = 0;
		folder->entry.flags =
			(folder->entry.flags & (ENTRY_IGNORED | ENTRY_BULK)) | ENTRY_SKIPPED;
		folder->entry.mtime_ns = 0;
		folder->is_dirty = false;
		return;
	}
	bool looks = folder->is_dirty || walk->is_full;
	if (folder->is_dirty || folder_has(folder, ENTRY_SKIPPED) ||
	    (looks && !folder_is_unchanged(folder)))
		update_folder(walk, folder);
	if (looks && !walk->is_parallel)
		walk->solo_paths += 1 + folder->file_count;
	for (size_t i = 0;
	     i < folder->folder_count && !walk->has_failed && !folder_has(folder, ENTRY_CLOSED);
	     i++)
		if (!offer(walk, folder->folders[i]))
			visit(walk, folder->folders[i]);
}

static void serve_queue(void *context)
{
	struct walk *walk = context;
	pthread_mutex_lock(&walk->lock);
	while (walk->queued > 0 || walk->busy_threads > 0) {
		if (walk->queued == 0) {
			pthread_cond_wait(&walk->has_news, &walk->lock);
			continue;
		}
		struct folder *folder =
			((struct folder **)(void *)walk->queue.data)[--walk->queued];
		walk->queue.size -= sizeof(struct folder *);
		walk->busy_threads++;
		pthread_mutex_unlock(&walk->lock);
		if (folder->is_dirty && walk->survey->is_cancelled && walk->survey->is_cancelled())
			give_up(walk, -ECANCELED, folder);
		visit(walk, folder);
		pthread_mutex_lock(&walk->lock);
		walk->busy_threads--;
	}
	pthread_mutex_unlock(&walk->lock);
	pthread_cond_broadcast(&walk->has_news);
}

int walk_folders(struct survey *survey, bool is_full, bool *has_listed, struct error *err)
{

	struct walk walk = { survey,
			     err,
			     is_full,
			     .began_ns = clock_coarse_ns(),
			     .uid = geteuid(),
			     .lock = PTHREAD_MUTEX_INITIALIZER,
			     .has_news = PTHREAD_COND_INITIALIZER };
	err->code = 0;
	for (const struct manifest_root *root = survey->manifest.roots; root; root = root->next)
		visit(&walk, root->top);
	walk.is_parallel = true;
	if (walk.queued > 0)
		parallel_run(serve_queue, &walk);
	text_free(&walk.queue);
	*has_listed |= walk.has_listed;
	return err->code;
}
