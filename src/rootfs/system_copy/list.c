#include "rootfs/system_copy/list.h"

#include <fnmatch.h>
#include <limits.h>
#include <unistd.h>

#include "base/path.h"
#include "base/walk.h"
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

/* What can't be listed is left out. */
static void walk(struct system_list *list, const char *folder, walk_visit_fn *visit, void *context)
{
	const struct walk_entry top = walk_top(AT_FDCWD, folder, folder);
	if (enter(list, folder) &&
	    walk_folder(&top, visit, context, &(struct error){ 0 }) == -ENOMEM)
		list->pool->failed = true;
}

static int add_entry(const struct walk_entry *entry, void *list, struct error *err)
{
	(void)err;
	if (S_ISDIR(entry->st.st_mode))
		system_list_add_tree(list, entry->path);
	else
		system_list_add(list, entry->path, SYSTEM_ALL);
	return 0;
}

/* PATH_MAX bounds the depth. */
void system_list_add_tree(struct system_list *list, const char *path)
{
	system_list_add(list, path, SYSTEM_ALL);
	walk(list, path, add_entry, list);
}

static int add_to_outline(const struct walk_entry *entry, void *context, struct error *err)
{
	struct system_list *list = context;
	unsigned type = type_of(&entry->st);
	if (!type)
		append(list, (struct system_entry){ entry->path, .st.st_mode = S_IFCHR });
	if (type != SYSTEM_FOLDERS)
		return 0;
	size_t index = list->count;
	append(list, (struct system_entry){ entry->path, .st = entry->st });
	int status = (entry->st.st_mode & OPEN_TO_ALL) == OPEN_TO_ALL
			     ? walk_folder(entry, add_to_outline, list, err)
			     : -EACCES;
	list->pool->failed |= status == -ENOMEM;
	if (list->pool->failed)
		return -ENOMEM;
	list->entries[index].is_opaque = status < 0;
	return 0;
}

void system_list_add_outline(struct system_list *list, const char *path)
{
	struct walk_entry top = walk_top(AT_FDCWD, path, path);
	if (pool_note(list->pool, stat_exact(AT_FDCWD, path, &top.st), path) == 0)
		add_to_outline(&top, list, &(struct error){ 0 });
}

struct matching {
	struct system_list *list;
	const char *pattern;
	system_add_fn *add;
};

static int add_if_matching(const struct walk_entry *entry, void *context, struct error *err)
{
	const struct matching *matching = context;
	(void)err;
	if (fnmatch(matching->pattern, entry->path, FNM_PATHNAME) == 0)
		matching->add(matching->list, entry->path);
	return 0;
}

void system_list_add_matching(struct system_list *list, const char *pattern, system_add_fn *add)
{
	walk(list, path_parent(list->pool, pattern), add_if_matching,
	     &(struct matching){ list, pattern, add });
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
