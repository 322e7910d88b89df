/*
 * A saved manifest is a line with the version, the rules' stamp, the named paths, and the roots.
 * Each root is its flags and its top folder. A folder is its entry and name, two counts, its files,
 * and its folders. Numbers are little-endian, and each list of strings or roots has a count first.
 */
#include "workspace/manifest.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/path.h"

#define MARK_LEAD "hutch manifest "
#define MARK MARK_LEAD "1\n"

_Static_assert(sizeof(struct entry) == 80 && __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__,
	       "an entry is saved as it lies in memory");

struct entry entry_of(const struct stat *st)
{
	return (struct entry){ .inode = st->st_ino,
			       .size = (uint64_t)st->st_size,
			       .ctime_ns = clock_ns(st->st_ctim),
			       .mtime_ns = clock_ns(st->st_mtim),
			       .mode = st->st_mode,
			       .uid = st->st_uid,
			       .gid = st->st_gid,
			       .links = (uint32_t)st->st_nlink };
}

struct folder *folder_new(struct folder *parent, const char *name)
{
	const char *lead = parent ? parent->path : "";
	struct folder *folder = calloc(1, sizeof(*folder) + strlen(lead) + strlen(name) + 2);
	if (!folder)
		return NULL;
	char *end = stpcpy(folder->path, lead);
	if (parent && end[-1] != '/')
		*end++ = '/';
	folder->name = end;
	folder->below = stpcpy(end, name);
	folder->parent = parent;
	folder->is_dirty = true;
	if (parent) {
		folder->root = parent->root;
		folder->below =
			parent->parent ? folder->path + (parent->below - parent->path) : end;
	}
	return folder;
}

struct file_path folder_path(const struct folder *folder, const char *name)
{
	struct file_path path;
	char *end = mempcpy(path.text, folder->path, strnlen(folder->path, PATH_MAX - 2));
	if (end[-1] != '/')
		*end++ = '/';
	*(char *)mempcpy(end, name, strnlen(name, NAME_MAX)) = '\0';
	return path;
}

void folder_free(struct folder *folder)
{
	for (size_t i = 0; i < folder->folder_count; i++)
		folder_free(folder->folders[i]);
	free(folder->folders);
	free(folder->files);
	free(folder->names);
	free(folder);
}

struct manifest_root *manifest_add_root(struct manifest *manifest, const char *path, uint32_t flags)
{
	struct manifest_root *root = pool_alloc(&manifest->pool, sizeof(*root)),
			     **end = &manifest->roots;
	if (!root || !(root->top = folder_new(NULL, path)))
		return NULL;
	root->top->root = root;
	root->flags = flags;
	root->fd = -1;
	while (*end)
		end = &(*end)->next;
	return *end = root;
}

void manifest_free(struct manifest *manifest)
{
	for (struct manifest_root *root = manifest->roots; root; root = root->next) {
		folder_free(root->top);
		close_fd(&root->fd);
	}
	text_free(&manifest->text);
	pool_free(&manifest->pool);
	*manifest = (struct manifest){ 0 };
}

static int compare_file(const void *name, const void *file)
{
	return strcmp(name, ((const struct file *)file)->name);
}

static int compare_folder(const void *name, const void *folder)
{
	return strcmp(name, (*(struct folder *const *)folder)->name);
}

struct file *folder_file(const struct folder *folder, const char *name)
{
	if (!folder || folder->file_count == 0)
		return NULL;
	return bsearch(name, folder->files, folder->file_count, sizeof(struct file), compare_file);
}

struct folder *folder_child(const struct folder *folder, const char *name)
{
	if (!folder || folder->folder_count == 0)
		return NULL;
	struct folder **found = bsearch(name, folder->folders, folder->folder_count,
					sizeof(struct folder *), compare_folder);
	return found ? *found : NULL;
}

/* The folder that would hold `path`. A root may lie in another that is shallow. */
static struct folder *find_holder(const struct manifest *manifest, const char *path)
{
	for (struct manifest_root *root = manifest->roots; root; root = root->next) {
		const char *rest = path_below(path, root->top->path);
		struct folder *folder = rest && rest[0] ? root->top : NULL;
		char name[NAME_MAX + 1];
		for (size_t size; folder && rest[size = strcspn(rest, "/")]; rest += size + 1) {
			*(char *)mempcpy(name, rest, min_u64(size, NAME_MAX)) = '\0';
			folder = folder_child(folder, name);
		}
		if (folder && !folder_has(folder, ENTRY_SKIPPED))
			return folder;
	}
	return NULL;
}

struct folder *manifest_folder(const struct manifest *manifest, const char *path)
{
	for (struct manifest_root *root = manifest->roots; root; root = root->next)
		if (same(root->top->path, path))
			return root->top;
	return folder_child(find_holder(manifest, path), path_name(path));
}

struct file *manifest_file(const struct manifest *manifest, const char *path)
{
	return folder_file(find_holder(manifest, path), path_name(path));
}

struct entry manifest_entry(const struct manifest *manifest, const char *path)
{
	const struct folder *folder = manifest_folder(manifest, path);
	const struct file *file = manifest_file(manifest, path);
	if (file)
		return file->entry;
	return folder ? folder->entry : (struct entry){ 0 };
}

struct folder *manifest_next(const struct manifest *manifest, const struct folder *folder)
{
	if (!folder)
		return manifest->roots ? manifest->roots->top : NULL;
	if (folder->folder_count > 0)
		return folder->folders[0];
	for (; folder->parent; folder = folder->parent)
		if (folder->index + 1 < folder->parent->folder_count)
			return folder->parent->folders[folder->index + 1];
	return folder->root->next ? folder->root->next->top : NULL;
}

const struct folder *folder_git(const struct folder *folder)
{
	while (folder_has(folder, ENTRY_IN_GIT) && !folder_has(folder, ENTRY_GIT))
		folder = folder->parent;
	return folder_has(folder, ENTRY_GIT) ? folder : NULL;
}

static void write_number(uint64_t number, struct text *out)
{
	text_add(out, (const char *)&number, sizeof(number));
}

void entry_write(struct entry entry, const char *name, struct text *out)
{
	entry.flags &= ENTRY_SAVED_FLAGS;
	entry.name_size = (uint32_t)strlen(name) + 1;
	text_add(out, (const char *)&entry, sizeof(entry));
	text_add(out, name, entry.name_size);
}

static void write_folder(const struct folder *folder, struct text *out)
{
	struct entry entry = folder->entry;
	entry.flags |= folder->is_dirty ? ENTRY_RACY : 0;
	entry_write(entry, folder->name, out);
	write_number(folder->file_count, out);
	write_number(folder->folder_count, out);
	FOR_EACH_FILE (file, folder)
		entry_write(file->entry, file->name, out);
	for (size_t i = 0; i < folder->folder_count; i++)
		write_folder(folder->folders[i], out);
}

void manifest_write(const struct manifest *manifest, struct text *out)
{
	text_put(out, MARK);
	write_number(manifest->rules_stamp, out);
	write_number(manifest->named.count, out);
	for (size_t i = 0; i < manifest->named.count; i++)
		entry_write((struct entry){ 0 }, manifest->named.items[i], out);
	size_t count = 0;
	for (const struct manifest_root *root = manifest->roots; root; root = root->next)
		count++;
	write_number(count, out);
	for (const struct manifest_root *root = manifest->roots; root; root = root->next) {
		write_number(root->flags, out);
		write_folder(root->top, out);
	}
}

static bool read_bytes(struct cursor *in, void *bytes, size_t size)
{
	const unsigned char *at = cursor_take(in, size);
	return at && memcpy(bytes, at, size);
}

/* Each item takes an entry's room at least, which bounds what a damaged count can ask for. */
static bool read_count(struct cursor *in, size_t *count)
{
	uint64_t number;
	if (!read_bytes(in, &number, sizeof(number)))
		return false;
	*count = number;
	return number <= in->left / sizeof(struct entry);
}

const char *entry_read(struct cursor *in, struct entry *entry)
{
	if (!read_bytes(in, entry, sizeof(*entry)) || entry->name_size < 2)
		return NULL;
	entry->flags &= ENTRY_SAVED_FLAGS;
	const char *name = (const char *)cursor_take(in, entry->name_size);
	return name && strnlen(name, entry->name_size) == entry->name_size - 1 ? name : NULL;
}

/* A restore follows these names, so none may lead anywhere but down. */
static bool is_next_name(const char *name, const char *last)
{
	return name && strcmp(last, name) < 0 && !strchr(name, '/') &&
	       !(name[0] == '.' && (same(name, ".") || same(name, "..")));
}

static int read_folder(struct cursor *in, struct folder *folder, size_t path_size)
{
	size_t file_count, folder_count;
	folder->is_dirty = false;
	if (!read_count(in, &file_count) || !read_count(in, &folder_count) ||
	    path_size > 2 * (size_t)PATH_MAX)
		return -EINVAL;
	if ((file_count > 0 && !(folder->files = malloc(file_count * sizeof(struct file)))) ||
	    (folder_count > 0 &&
	     !(folder->folders = malloc(folder_count * sizeof(struct folder *)))))
		return -ENOMEM;

	for (const char *last = ""; folder->file_count < file_count; folder->file_count++) {
		struct file *file = &folder->files[folder->file_count];
		if (!is_next_name(file->name = entry_read(in, &file->entry), last))
			return -EINVAL;
		last = file->name;
	}
	for (const char *last = ""; folder->folder_count < folder_count;) {
		struct entry entry;
		const char *name = entry_read(in, &entry);
		if (!is_next_name(name, last))
			return -EINVAL;
		struct folder *child = folder_new(folder, last = name);
		if (!child)
			return -ENOMEM;
		child->entry = entry;
		child->index = folder->folder_count;
		folder->folders[folder->folder_count++] = child;
		int status = read_folder(in, child, path_size + entry.name_size);
		if (status < 0)
			return status;
	}
	return 0;
}

static int read_root(struct cursor *in, struct manifest *manifest)
{
	uint64_t flags;
	struct entry entry;
	const char *path = read_bytes(in, &flags, sizeof(flags)) ? entry_read(in, &entry) : NULL;
	if (!path || !path_is_clean(path))
		return -EINVAL;
	struct manifest_root *root = manifest_add_root(manifest, path, (uint32_t)flags);
	if (!root)
		return -ENOMEM;
	root->top->entry = entry;
	return read_folder(in, root->top, entry.name_size);
}

int manifest_parse(struct manifest *manifest, struct text *text)
{
	*manifest = (struct manifest){ .text = *text };
	*text = (struct text){ 0 };
	const char *start = text_string(&manifest->text);
	if (labelled_number(start, MARK_LEAD) > MANIFEST_FORMAT_VERSION)
		return -EPROTO;

	struct cursor in = cursor_over(start, manifest->text.size);
	size_t count;
	if (!cursor_skip(&in, MARK) || !read_bytes(&in, &manifest->rules_stamp, sizeof(uint64_t)) ||
	    !read_count(&in, &count))
		return -EINVAL;
	for (; count > 0; count--) {
		const char *path = entry_read(&in, &(struct entry){ 0 });
		if (!path || !path_is_clean(path))
			return -EINVAL;
		strings_add(&manifest->pool, &manifest->named, path);
	}
	int status = read_count(&in, &count) ? 0 : -EINVAL;
	for (; status == 0 && count > 0; count--)
		status = read_root(&in, manifest);
	if (status == 0 && manifest->pool.failed)
		return -ENOMEM;
	return status == 0 && in.left > 0 ? -EINVAL : status;
}
