#include "rootfs/system_copy/list.h"

#include <fnmatch.h>
#include <limits.h>
#include <unistd.h>

#include "base/path.h"
#include "base/tree.h"
#include "rootfs/system_copy/settings.h"

#define OPEN_TO_ALL (S_IROTH | S_IXOTH)

struct system_entry *system_list_find(const struct system_list *list, const char *path)
{
	const json_t *place = json_object_get(list->places, path);
	return place ? &list->entries[json_integer_value(place)] : NULL;
}

static void append(struct system_list *list, struct system_entry entry)
{
	entry.path = pool_string(list->pool, entry.path);
	entry.st.st_uid = is_system_id(entry.st.st_uid) ? entry.st.st_uid : 0;
	entry.st.st_gid = is_system_id(entry.st.st_gid) ? entry.st.st_gid : 0;
	struct system_entry *entries =
		pool_grow(list->pool, list->entries, list->count, sizeof(entry));
	if (!entries || json_object_set_new_nocheck(list->places, entry.path,
						    json_integer((json_int_t)list->count)) < 0) {
		list->pool->failed = true;
		return;
	}
	list->entries = entries;
	entries[list->count++] = entry;
}

/* Whether everyone may look into this folder of the host's. If so, it is on the list. */
static bool enter(struct system_list *list, const char *folder)
{
	if (same(folder, "/"))
		return true;
	system_list_add(list, folder, SYSTEM_FOLDERS);
	const struct system_entry *entry = system_list_find(list, folder);
	return entry && S_ISDIR(entry->st.st_mode) && entry->st.st_ino != 0 &&
	       (entry->st.st_mode & OPEN_TO_ALL) == OPEN_TO_ALL;
}

static unsigned type_of(const struct stat *st)
{
	if (S_ISDIR(st->st_mode))
		return SYSTEM_FOLDERS;
	if (S_ISLNK(st->st_mode))
		return SYSTEM_LINKS;
	return system_is_public_file(st) ? SYSTEM_FILES : 0;
}

static bool inspect(struct system_list *list, const char *path, unsigned types, struct stat *st)
{
	AUTO_POOL struct pool pool = { 0 };
	return !strings_have(&list->barred, path) && stat_exact(AT_FDCWD, path, st) == 0 &&
	       type_of(st) & types && enter(list, path_parent(&pool, path));
}

void system_list_add(struct system_list *list, const char *path, unsigned types)
{
	struct system_entry entry = { path };
	if (system_list_find(list, path) || !inspect(list, path, types, &entry.st))
		return;
	if (S_ISLNK(entry.st.st_mode)) {
		char target[PATH_MAX];
		ssize_t size = readlink(path, target, sizeof(target));
		if (size <= 0)
			return;
		entry.text = pool_copy(list->pool, target, (size_t)size);
	}
	append(list, entry);
}

static void list_folder(struct system_list *list, struct pool *pool, const char *folder,
			struct strings *names)
{
	AUTO_CLOSE int fd =
		enter(list, folder) ? open_exact(AT_FDCWD, folder, O_PATH | O_DIRECTORY) : -1;
	if (fd >= 0)
		tree_list(pool, fd, names);
	for (size_t i = 0; i < names->count; i++)
		names->items[i] = path_join(pool, folder, names->items[i]);
	list->pool->failed |= pool->failed;
}

/* PATH_MAX bounds the depth. */
void system_list_add_tree(struct system_list *list, const char *path, unsigned types)
{
	AUTO_POOL struct pool pool = { 0 };
	struct strings paths = { 0 };
	system_list_add(list, path, types);
	list_folder(list, &pool, path, &paths);
	for (size_t i = 0; i < paths.count; i++)
		system_list_add_tree(list, paths.items[i], types);
}

struct strings system_list_match(struct system_list *list, const char *pattern)
{
	struct strings paths = { 0 }, matches = { 0 };
	list_folder(list, list->pool, path_parent(list->pool, pattern), &paths);
	for (size_t i = 0; i < paths.count; i++)
		if (fnmatch(pattern, paths.items[i], FNM_PATHNAME) == 0)
			strings_add(list->pool, &matches, paths.items[i]);
	return matches;
}

bool system_list_read(struct system_list *list, const char *path, struct text *content)
{
	struct stat st;
	AUTO_CLOSE int fd = inspect(list, path, SYSTEM_FILES, &st)
				    ? open_regular(AT_FDCWD, path, O_RDONLY)
				    : -1;
	bool is_read = fd >= 0 && fstat(fd, &st) == 0 && system_is_public_file(&st) &&
		       read_all(fd, SYSTEM_TEXT_BYTES_MAX, content) == 0;
	list->pool->failed |= content->failed;
	return is_read;
}

void system_list_add_as(struct system_list *list, const char *path, const char *text, size_t size)
{
	struct system_entry entry = { path, pool_copy(list->pool, text, size), size };
	if (!system_list_find(list, path) && inspect(list, path, SYSTEM_FILES, &entry.st))
		append(list, entry);
}

void system_list_make(struct system_list *list, const char *path, mode_t mode, gid_t gid,
		      const char *text)
{
	struct timespec now = { .tv_nsec = UTIME_NOW };
	const char *folder = path_parent(list->pool, path);
	const struct system_entry *parent = system_list_find(list, folder);
	if (!system_list_find(list, path) &&
	    (same(folder, "/") || (parent && S_ISDIR(parent->st.st_mode))))
		append(list,
		       (struct system_entry){ path,
					      text,
					      text ? strlen(text) : 0,
					      { .st_mode = mode, .st_gid = gid, .st_mtim = now } });
}
