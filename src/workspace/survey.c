#include "workspace/survey.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/vfs.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/path.h"
#include "base/tree.h"
#include "workspace/rules.h"

/* The kernel has written a file to the disk by then. */
#define WRITEBACK_NS (INT64_C(120) * 1000000000)

void survey_fail(struct survey *survey, struct error *err, int code, const char *action,
		 const char *path)
{
	pthread_mutex_lock(&survey->lock);
	if (err->code == 0)
		fail(err, code, "%s %s", action, path);
	pthread_mutex_unlock(&survey->lock);
}

int survey_open_folder(const struct folder *folder, int flags)
{
	return open_exact(folder->root->fd, folder->below[0] ? folder->below : ".",
			  flags | O_DIRECTORY);
}

/* fchmod() takes no O_PATH descriptor, and no other kind can be had. */
bool survey_open_up(int folder_fd)
{
	struct stat st;
	char path[32];
	snprintf(path, sizeof(path), "/proc/self/fd/%d", folder_fd);
	return fstat(folder_fd, &st) == 0 && (st.st_mode & S_IRWXU) != S_IRWXU &&
	       chmod(path, (st.st_mode & ALLPERMS) | S_IRWXU) == 0;
}

int survey_read(const struct folder *folder, const char *name, size_t limit, struct text *text)
{
	AUTO_CLOSE int fd = survey_open_folder(folder, O_PATH);
	return fd < 0 ? fd : tree_read(fd, name, limit, text);
}

void survey_close(struct survey *survey)
{
	manifest_free(&survey->manifest);
	store_close(&survey->store);
	text_free(&survey->departures);
	*survey = SURVEY_CLOSED;
}

/* Has the files in packs from `first_pack` on read again, and all folders listed again. */
static void distrust(struct survey *survey, uint64_t first_pack)
{
	FOR_EACH_FOLDER (folder, &survey->manifest) {
		folder->is_dirty = true;
		folder->entry.mtime_ns = 0;
		FOR_EACH_FILE (file, folder)
			file->entry.flags |=
				file->entry.content.pack >= first_pack ? ENTRY_RACY : 0;
	}
}

/* Checkpoints are not synced, so after a crash the last of them may lack what they name. */
static bool is_from_earlier_boot(uint64_t id)
{

	return (int64_t)id < clock_real_ns() - (int64_t)clock_now_us() * 1000;
}

int survey_load(struct survey *survey, struct error *err)
{
	AUTO_POOL struct pool pool = { 0 };
	const uint64_t *ids = survey->store.fd < 0
				      ? &(const uint64_t){ 0 }
				      : store_list(&survey->store, &pool, STORE_MANIFEST, err);
	if (!ids)
		return err->code;
	for (; *ids; ids++)
		survey->manifest_id = *ids;
	int status =
		survey->manifest_id == 0
			? 0
			: store_load_manifest(&survey->store,
					      store_name(STORE_MANIFEST, survey->manifest_id).text,
					      &survey->manifest, err);
	if (status < 0 && status != -EINVAL)
		return status;

	if (survey->manifest.rules_stamp != rules_stamp())
		distrust(survey, 0);
	else if (is_from_earlier_boot(survey->manifest_id))
		distrust(survey, survey->manifest_id - WRITEBACK_NS);
	survey->manifest.rules_stamp = rules_stamp();
	return 0;
}

static size_t index_of(const struct strings *paths, const char *path)
{
	size_t index = 0;
	while (index < paths->count && !same(paths->items[index], path))
		index++;
	return index;
}

static int choose_roots(struct survey *survey, const struct strings *paths, const uint32_t *flags)
{
	struct manifest *manifest = &survey->manifest;
	for (struct manifest_root **link = &manifest->roots, *root; (root = *link);) {
		size_t index = index_of(paths, root->top->path);
		if (index < paths->count && flags[index] == root->flags) {
			link = &root->next;
			continue;
		}
		*link = root->next;
		folder_free(root->top);
		close_fd(&root->fd);
		survey->has_changed = true;
	}
	for (size_t i = 0; i < paths->count; i++) {
		const struct folder *known = manifest_folder(manifest, paths->items[i]);
		if (known && !known->parent)
			continue;
		struct manifest_root *root = manifest_add_root(manifest, paths->items[i], flags[i]);
		if (!root)
			return -ENOMEM;
		root->top->entry.flags = flags[i] == ROOT_PROJECT ? 0 : ENTRY_BULK;
	}
	return 0;
}

int survey_set_roots(struct survey *survey, const struct strings *paths, const uint32_t *flags,
		     struct error *err)
{
	if (paths && choose_roots(survey, paths, flags) < 0)
		return fail(err, -ENOMEM, "survey the shared folders");
	for (struct manifest_root *root = survey->manifest.roots; root; root = root->next) {
		close_fd(&root->fd);
		root->fd = open_exact(AT_FDCWD, root->top->path, O_PATH | O_DIRECTORY);
		if (root->fd < 0 && (paths || error_is_transient(root->fd)))
			return fail(err, root->fd, "survey %s", root->top->path);
		struct statfs fs = { 0 };
		fstatfs(root->fd, &fs);
		root->fs_type = fs.f_type;
	}
	return 0;
}

static void drop_unnotable(struct survey *survey)
{
	FOR_EACH_FOLDER (folder, &survey->manifest) {
		if (!folder_has(folder, ENTRY_BULK))
			continue;
		size_t kept = 0;
		FOR_EACH_FILE (file, folder)
			if (walk_is_notable(survey, &file->entry))
				folder->files[kept++] = *file;
		survey->has_changed |= kept < folder->file_count;
		folder->file_count = kept;
	}
}

int survey_update(struct survey *survey, bool is_full, struct error *err)
{
	bool has_listed = false;
	int status = walk_folders(survey, is_full, &has_listed, err);
	if (status == 0 && is_full && survey->has_changed &&
	    (status = bulk_choose(survey, err)) > 0)
		status = walk_folders(survey, false, &has_listed, err);

	/* A checkpoint that follows at once reads each file only once. */
	if (status == 0 && (has_listed || (survey->keeps && !survey->is_during_run)))
		status = contents_read(survey, survey->keeps && !survey->is_during_run, err);
	if (status == 0 && has_listed)
		drop_unnotable(survey);
	return status;
}

static bool touches(const struct folder *folder, const struct strings *paths)
{
	for (size_t i = 0; i < paths->count; i++)
		if (path_within(paths->items[i], folder->path) ||
		    path_within(folder->path, paths->items[i]))
			return true;
	return false;
}

int survey_set_named(struct survey *survey, const struct strings *named, struct error *err)
{
	struct manifest *manifest = &survey->manifest;
	bool is_same = named->count == manifest->named.count;
	for (size_t i = 0; is_same && i < named->count; i++)
		is_same = same(named->items[i], manifest->named.items[i]);
	if (is_same)
		return 0;

	FOR_EACH_FOLDER (folder, manifest)
		folder->is_dirty |= touches(folder, named) || touches(folder, &manifest->named);
	manifest->named = (struct strings){ 0 };
	for (size_t i = 0; i < named->count; i++)
		strings_add(&manifest->pool, &manifest->named,
			    pool_string(&manifest->pool, named->items[i]));
	survey->has_changed = true;
	return pool_check(&manifest->pool, err) ?: survey_update(survey, false, err);
}

static int compare_departures(const void *left, const void *right)
{
	const struct departure *a = left, *b = right;
	if (a->inode != b->inode)
		return a->inode < b->inode ? -1 : 1;
	return (a->mtime_ns > b->mtime_ns) - (a->mtime_ns < b->mtime_ns);
}

/* A file that was only moved or linked is whose it was. What a command could read is as its own. */
static uint32_t author_of_moved(const struct survey *survey, const struct entry *entry)
{
	size_t count = survey->departures.size / sizeof(struct departure);
	const struct departure *moved =
		count == 0 ? NULL
			   : bsearch(&(struct departure){ entry->inode, entry->mtime_ns },
				     survey->departures.data, count, sizeof(*moved),
				     compare_departures);
	if (!moved)
		return 0;
	if (moved->flags & (ENTRY_OWN | ENTRY_USERS))
		return moved->flags & (ENTRY_OWN | ENTRY_USERS | ENTRY_DOUBTFUL);
	return moved->flags & (ENTRY_SECRET | ENTRY_TOKENS) ? ENTRY_USERS : ENTRY_OWN;
}

void survey_attribute(struct survey *survey, survey_author_fn *find_author, void *context)
{
	if (survey->departures.size > 0)
		qsort(survey->departures.data, survey->departures.size / sizeof(struct departure),
		      sizeof(struct departure), compare_departures);
	FOR_EACH_FOLDER (folder, &survey->manifest) {
		if (folder_has(folder, ENTRY_FRESH))
			folder->entry.flags ^=
				ENTRY_FRESH |
				(find_author ? find_author(context, folder, NULL) & ENTRY_OWN : 0);
		FOR_EACH_FILE (file, folder) {
			if (!(file->entry.flags & ENTRY_FRESH))
				continue;
			uint32_t author = author_of_moved(survey, &file->entry);
			if (!author && find_author)
				author = find_author(context, folder, file);
			file->entry.flags ^= ENTRY_FRESH | author;
		}
	}
	text_free(&survey->departures);
}

int survey_save(struct survey *survey, struct error *err)
{
	if (!survey->has_changed && survey->manifest_id > 0)
		return 0;
	AUTO_TEXT struct text text = { 0 };
	AUTO_POOL struct pool pool = { 0 };
	if (!store_list(&survey->store, &pool, STORE_MANIFEST, err))
		return err->code;
	uint64_t id = store_new_id(&survey->store);
	manifest_write(&survey->manifest, &text);
	if (store_save(&survey->store, store_name(STORE_MANIFEST, id).text, &text, err) < 0)
		return err->code;
	survey->manifest_id = id;
	survey->stored_bytes += text.size;
	survey->has_changed = false;
	return 0;
}
