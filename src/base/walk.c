#include "base/walk.h"

#include <stdio.h>
#include <unistd.h>

#include "base/path.h"

static bool is_out_of_reach(int status)
{
	return status == -EACCES || status == -ENOENT;
}

/* Opens a folder, and adds its names. On failure it returns a negative errno. */
static int open_and_list(struct pool *pool, int folder_fd, const char *name, struct strings *names)
{
	AUTO_CLOSE int fd = open_exact(folder_fd, name, O_PATH | O_DIRECTORY);
	if (fd < 0)
		return fd;
	return tree_list(pool, fd, names) ?: take_fd(&fd);
}

/* The lower tree may have nothing here, or something that is no folder. */
static bool is_absent_below(int status)
{
	return is_out_of_reach(status) || status == -ENOTDIR || status == -ELOOP;
}

static int find_entry(int upper_fd, int lower_fd, struct walk_entry *entry)
{
	entry->folder_fd = upper_fd;
	entry->lower_fd = lower_fd;
	int status = tree_stat(upper_fd, entry->name, &entry->st);
	if (status < 0 || entry->st.st_mode)
		return status;
	entry->folder_fd = lower_fd;
	entry->lower_fd = -1;
	entry->is_lower = true;
	status = tree_stat(lower_fd, entry->name, &entry->st);
	return is_out_of_reach(status) ? 0 : status;
}

int walk_folder(const struct walk_entry *folder, walk_visit_fn *visit, void *context,
		struct error *err)
{
	AUTO_POOL struct pool pool = { 0 };
	AUTO_CLOSE int upper_fd = -ENOENT, lower_fd = -ENOENT;
	struct strings names = { 0 };
	if (folder->depth >= TREE_DEPTH_MAX)
		return fail(err, -ELOOP, "list %.300s", folder->path);
	if (!folder->is_lower &&
	    (upper_fd = open_and_list(&pool, folder->folder_fd, folder->name, &names)) < 0)
		return fail(err, upper_fd, "list %.300s", folder->path);
	int outer_fd = folder->is_lower ? folder->folder_fd : folder->lower_fd;
	if (outer_fd >= 0)
		lower_fd = open_and_list(&pool, outer_fd, folder->name, &names);
	if (lower_fd < 0 && !is_absent_below(lower_fd))
		return fail(err, lower_fd, "list %.300s", folder->path);

	for (size_t i = 0; i < names.count; i++) {
		if (i > 0 && same(names.items[i], names.items[i - 1]))
			continue;
		AUTO_POOL struct pool scratch = { 0 };
		struct walk_entry entry = { .name = names.items[i],
					    .path = path_join(&scratch, folder->path,
							      names.items[i]),
					    .depth = folder->depth + 1 };
		int status = scratch.failed ? -ENOMEM : find_entry(upper_fd, lower_fd, &entry);
		if (status < 0)
			return fail(err, status, "inspect %.300s", entry.path);
		if (entry.st.st_mode && (status = visit(&entry, context, err)) < 0)
			return status;
	}
	return 0;
}

const char *walk_first_path(json_t *seen, const struct stat *st, const char *path)
{
	if (S_ISDIR(st->st_mode) || st->st_nlink < 2)
		return NULL;
	char key[48];
	snprintf(key, sizeof(key), "%jx %jx", (uintmax_t)st->st_dev, (uintmax_t)st->st_ino);
	const char *first = json_string_value(json_object_get(seen, key));
	if (!first)
		json_object_set_new(seen, key, json_string_nocheck(path));
	return first;
}

struct copy {
	const struct walk_copier *copier;
	int top_fd, to_fd; /* the folders that hold the whole copy, and the entry in hand */
	json_t *seen;      /* NULL unless hard links are kept */
};

bool walk_link_to_earlier(json_t *seen, const struct walk_entry *entry, int top_fd, int to_fd)
{
	const char *first = seen ? walk_first_path(seen, &entry->st, entry->path) : NULL;
	AUTO_CLOSE int fd = first ? tree_open_parent(top_fd, first, O_PATH) : -1;
	return fd >= 0 && linkat(fd, path_name(first), to_fd, path_name(entry->path), 0) == 0;
}

static int copy_entry(const struct walk_entry *entry, void *context, struct error *err)
{
	const struct copy *copy = context;
	const struct walk_copier *copier = copy->copier;
	const char *name = path_name(entry->path);
	if ((copier->wants && !copier->wants(entry, copier->context)) ||
	    walk_link_to_earlier(copy->seen, entry, copy->top_fd, copy->to_fd))
		return 0;
	int status = tree_copy_file(entry->folder_fd, entry->name, &entry->st, copy->to_fd, name);
	if (entry->is_lower && is_out_of_reach(status))
		return 0;
	if (status == 0 && S_ISDIR(entry->st.st_mode)) {
		AUTO_CLOSE int fd = open_exact(copy->to_fd, name, O_PATH | O_DIRECTORY);
		struct copy inner = { copier, copy->top_fd, fd, copy->seen };
		if (fd < 0)
			status = fd;
		else if (walk_folder(entry, copy_entry, &inner, err) < 0)
			return err->code;
	}
	if (status == 0)
		status = copier->finish(entry, copy->to_fd, name, copier->context);
	return status < 0 ? fail(err, status, "copy %.300s", entry->path) : 0;
}

int walk_copy(const struct walk_entry *top, int to_fd, const struct walk_copier *copier,
	      struct error *err)
{
	struct walk_entry entry = *top;
	if (fstatat(entry.folder_fd, entry.name, &entry.st, AT_SYMLINK_NOFOLLOW) < 0)
		return fail(err, -errno, "inspect %.300s", entry.path);
	json_auto_t *seen = copier->keeps_hard_links ? json_object() : NULL;
	return copy_entry(&entry, &(struct copy){ copier, to_fd, to_fd, seen }, err);
}

struct tally {
	uint64_t bytes;
	int status; /* why some of the tree was left out */
};

static int add_size(const struct walk_entry *entry, void *context, struct error *err)
{
	const struct stat *st = &entry->st;
	struct tally *tally = context;
	uint64_t names = S_ISREG(st->st_mode) ? max_u64(st->st_nlink, 1) : 1;
	tally->bytes += (uint64_t)st->st_blocks * S_BLKSIZE / names;

	/* The paths of a deep tree would take much memory, and nothing here reads them. */
	struct walk_entry folder = *entry;
	folder.path = "";
	int status = S_ISDIR(st->st_mode) ? walk_folder(&folder, add_size, context, err) : 0;
	if (status < 0 && status != -ENOENT)
		tally->status = status;
	return 0;
}

int walk_add_size(int folder_fd, const char *name, uint64_t *bytes)
{
	struct walk_entry top = walk_top(folder_fd, name, name);
	struct tally tally = { .status = tree_stat(folder_fd, name, &top.st) };
	add_size(&top, &tally, &(struct error){ 0 });
	*bytes += tally.bytes;
	return tally.status;
}

uint64_t walk_size(int folder_fd, const char *name)
{
	uint64_t bytes = 0;
	walk_add_size(folder_fd, name, &bytes);
	return bytes;
}
