#include "changes/copy_layer.h"

#include <sys/xattr.h>
#include <unistd.h>

#include "base/path.h"
#include "changes/merged.h"
#include "store/layer.h"

int copy_attributes(const struct walk_entry *entry, int to_fd)
{
	const struct stat *st = &entry->st;
	int status = 0;
	if (S_ISDIR(st->st_mode) || S_ISREG(st->st_mode))
		status = layer_copy_xattrs(entry->folder_fd, to_fd, entry->name);

	/* In our user namespace, we can give files to our subordinate ids. */
	if (status == 0 && geteuid() != 0 && (st->st_uid != geteuid() || st->st_gid != getegid()) &&
	    fchownat(to_fd, entry->name, st->st_uid, st->st_gid, AT_SYMLINK_NOFOLLOW) < 0 &&
	    errno != EINVAL && errno != EPERM)
		return -errno;
	return status ?: tree_copy_attributes(st, to_fd, entry->name);
}

int copy_file(struct copier *copier, const struct walk_entry *entry, int to_fd)
{
	if (walk_link_to_earlier(copier->seen, entry, copier->top_fd, to_fd))
		return 0;
	return tree_copy_file(entry->folder_fd, entry->name, &entry->st, to_fd, entry->name)
		       ?: copy_attributes(entry, to_fd);
}

int copy_mark_folder(int fd, bool is_opaque, bool has_origin)
{
	return (is_opaque && fsetxattr(fd, LAYER_OPAQUE_XATTR, "y", 1, 0) < 0) ||
			       (has_origin && fsetxattr(fd, LAYER_ORIGIN_XATTR, "", 0, 0) < 0)
		       ? -errno
		       : 0;
}

bool copy_is_content(const struct walk_entry *entry)
{
	const char *path = entry->path;
	if (entry->depth > 2 || after_prefix(path, "0/") || after_prefix(path, "1/") ||
	    after_prefix(path, LAYER_HOME "/"))
		return true;
	if (!S_ISDIR(entry->st.st_mode))
		return entry->depth == 2 && !after_prefix(path, LAYER_KEPT "/");
	return !ends_with(path, LAYER_WORK);
}

struct folder {
	struct copier *copier;
	const struct flattening *layers;
	const struct merged *from;
	const char *path;
	int depth, to_fd;
	bool is_closed; /* nothing will lie beneath it, so it needs no whiteout */
};

static int copy_entries(const struct folder *folder, bool *has_whiteouts);

/* No folder of the host's or an image's lies beneath these. */
static bool is_private(const char *part)
{
	return same(part, LAYER_HOME) || same(part, LAYER_KEPT);
}

static int copy_folder(const struct folder *outer, const struct walk_entry *entry,
		       const struct merged *from)
{
	const struct flattening *layers = outer->layers;
	AUTO_MERGED struct merged inner = { 0 };
	int status = merged_enter(from, entry->name, &inner);
	if (status < 0 || inner.count == 0)
		return status ?: -ESTALE;
	if (mkdirat(outer->to_fd, entry->name, 0700) < 0 && (errno != EEXIST || entry->depth > 1))
		return -errno;
	AUTO_CLOSE int fd = open_exact(outer->to_fd, entry->name, O_RDONLY | O_DIRECTORY);
	bool has_whiteouts = false,
	     is_closed = outer->is_closed || inner.is_opaque ||
			 (entry->depth == 1 && layers->count == layers->sealed->count &&
			  is_private(entry->name));
	status = fd < 0 ? fd
			: copy_entries(&(struct folder){ outer->copier, layers, &inner, entry->path,
							 entry->depth, fd, is_closed },
				       &has_whiteouts);
	if (status == 0)
		status = copy_mark_folder(fd, inner.is_opaque,
					  (has_whiteouts && inner.count > 1) ||
						  merged_has_origin(&inner));
	return status ?: copy_attributes(entry, outer->to_fd);
}

static int copy_entry(const struct folder *folder, const char *name, bool *has_whiteouts)
{
	AUTO_POOL struct pool pool = { 0 };
	const struct flattening *layers = folder->layers;
	struct merged from = *folder->from;
	if (folder->depth == 0 && sealed_is_of_workspace(name))
		from.count = (layers->upper_fd >= 0) +
			     min_u64(layers->count, layers->sealed->workspace_count);
	else if (folder->depth == 0 && layers->is_only_workspace)
		return 0;

	struct walk_entry entry = { .name = name,
				    .path = folder->depth ? path_join(&pool, folder->path, name)
							  : name,
				    .depth = folder->depth + 1 };
	int index = pool.failed ? -ENOMEM : merged_find(&from, name, &entry.st);
	if (index < 0 || !entry.st.st_mode || !copy_is_content(&entry))
		return index < 0 ? index : 0;
	entry.folder_fd = from.fds[index];
	if (S_ISDIR(entry.st.st_mode))
		return entry.depth < TREE_DEPTH_MAX ? copy_folder(folder, &entry, &from) : -ELOOP;
	if (S_ISCHR(entry.st.st_mode) && folder->is_closed && from.count > 1)
		return 0;
	*has_whiteouts |= S_ISCHR(entry.st.st_mode);
	return copy_file(folder->copier, &entry, folder->to_fd);
}

static int copy_entries(const struct folder *folder, bool *has_whiteouts)
{
	AUTO_POOL struct pool pool = { 0 };
	struct strings names = { 0 };
	int status = merged_list(&pool, folder->from, &names);
	for (size_t i = 0; status == 0 && i < names.count; i++)
		if (i == 0 || !same(names.items[i], names.items[i - 1]))
			status = copy_entry(folder, names.items[i], has_whiteouts);
	return status;
}

int copy_flattened(const struct flattening *layers, int to_fd)
{
	AUTO_MERGED struct merged top = { 0 };
	json_auto_t *seen = json_object();
	if (!seen)
		return -ENOMEM;
	struct copier copier = { to_fd, seen };
	int status = layers->upper_fd < 0 ? 0 : merged_add(&top, layers->upper_fd, ".");
	for (size_t i = 0; status == 0 && i < layers->count; i++)
		status = merged_add(&top, layers->sealed->fds[i], ".");
	return status
		       ?: copy_entries(&(struct folder){ &copier, layers, &top, "", 0, to_fd },
				       &(bool){ false });
}
