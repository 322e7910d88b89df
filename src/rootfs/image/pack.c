#include "rootfs/image/pack.h"

#include <archive_entry.h>
#include <limits.h>
#include <unistd.h>

#include "base/progress.h"
#include "base/tree.h"
#include "rootfs/image/extract.h"
#include "rootfs/image_source.h"

#define CHUNK_BYTES (64 * KIB)

struct packer {
	const struct ids *ids;
	struct archive *archive;
	struct archive_entry_linkresolver *links;
	struct progress progress;
};

static int64_t owner_inside(const struct ids *ids, uint32_t id, uint32_t own, uint32_t first)
{
	if (id == own)
		return 0;
	return ids->has_range && id - first < IDS_COUNT ? id - first : id;
}

static int write_failure(const struct packer *packer)
{
	return archive_errno(packer->archive) > 0 ? -archive_errno(packer->archive) : -EIO;
}

static int pack_content(struct packer *packer, int folder_fd, const char *name, int64_t left)
{
	if ((uint64_t)left > excess(EXTRACT_BYTES_MAX, packer->progress.done_bytes))
		return -EFBIG;
	AUTO_CLOSE int fd = open_regular(folder_fd, name, O_RDONLY);
	char chunk[CHUNK_BYTES];
	for (ssize_t size; fd >= 0 && left > 0; left -= size) {
		if ((size = read(fd, chunk, min_u64(sizeof(chunk), (uint64_t)left))) <= 0)
			return size < 0 ? -errno : -ESTALE;
		if (archive_write_data(packer->archive, chunk, (size_t)size) < 0)
			return write_failure(packer);
		progress_add(&packer->progress, (uint64_t)size);
	}
	return fd < 0 ? fd : 0;
}

static int pack_member(struct packer *packer, int folder_fd, const char *name, const char *path,
		       const struct stat *st)
{
	char target[PATH_MAX + 1] = { 0 };
	if (S_ISLNK(st->st_mode) && readlinkat(folder_fd, name, target, PATH_MAX) < 0)
		return -errno;
	struct archive_entry *entry = archive_entry_new(), *spare;
	if (!entry)
		return -ENOMEM;
	const struct ids *ids = packer->ids;
	archive_entry_copy_stat(entry, st);
	archive_entry_unset_atime(entry);
	archive_entry_unset_ctime(entry);
	archive_entry_set_uid(entry, owner_inside(ids, st->st_uid, geteuid(), ids->first_uid));
	archive_entry_set_gid(entry, owner_inside(ids, st->st_gid, getegid(), ids->first_gid));
	archive_entry_copy_pathname(entry, path);
	if (S_ISLNK(st->st_mode))
		archive_entry_copy_symlink(entry, target);
	archive_entry_linkify(packer->links, &entry, &spare);

	int status = 0;
	if (archive_write_header(packer->archive, entry) < ARCHIVE_WARN)
		status = write_failure(packer);
	else if (S_ISREG(st->st_mode) && !archive_entry_hardlink(entry))
		status = pack_content(packer, folder_fd, name, st->st_size);
	archive_entry_free(entry);
	return status;
}

static int pack_tree(struct packer *packer, int parent_fd, const char *name, const char *path,
		     int depth, struct error *err)
{
	AUTO_POOL struct pool pool = { 0 };
	struct strings names = { 0 };
	AUTO_CLOSE int fd = depth > MEMBER_DEPTH_MAX
				    ? -ENAMETOOLONG
				    : open_exact(parent_fd, name, O_PATH | O_DIRECTORY);
	int status = fd < 0 ? fd : tree_list(&pool, fd, &names);
	if (status < 0)
		return fail(err, status, "list %s", path[0] ? path : name);
	for (size_t i = 0; i < names.count; i++) {
		const char *inner = names.items[i], *inner_path = member_join(&pool, path, inner);
		struct stat st;
		status = tree_stat(fd, inner, &st);
		if (S_ISREG(st.st_mode) || S_ISDIR(st.st_mode) || S_ISLNK(st.st_mode) ||
		    S_ISFIFO(st.st_mode))
			status = pack_member(packer, fd, inner, inner_path, &st);
		if (status < 0)
			return fail(err, status, "copy %s", inner_path);
		if (S_ISDIR(st.st_mode) && !image_source_is_mount(fd, inner) &&
		    pack_tree(packer, fd, inner, inner_path, depth + 1, err) < 0)
			return err->code;
	}
	return pool_check(&pool, err);
}

int pack_folder(const char *path, const struct ids *ids, int archive_fd, struct error *err)
{
	struct packer packer = { ids, archive_write_new(), archive_entry_linkresolver_new(),
				 .progress.label = "copying the folder" };
	int status = 0;
	if (!packer.archive || !packer.links ||
	    archive_write_set_format_gnutar(packer.archive) != ARCHIVE_OK ||
	    archive_write_open_fd(packer.archive, archive_fd) != ARCHIVE_OK)
		status = fail(err, -ENOMEM, "copy the folder");
	else
		archive_entry_linkresolver_set_strategy(packer.links, ARCHIVE_FORMAT_TAR_GNUTAR);
	status = status ?: pack_tree(&packer, AT_FDCWD, path, "", 0, err);
	if (status == 0 && archive_write_close(packer.archive) != ARCHIVE_OK)
		status = fail(err, write_failure(&packer), "copy the folder");
	progress_end(&packer.progress);
	archive_entry_linkresolver_free(packer.links);
	archive_write_free(packer.archive);
	return status;
}
