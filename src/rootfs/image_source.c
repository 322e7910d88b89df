#include "rootfs/image_source.h"

#include <sha2.h>

#include "base/clock.h"
#include "base/dir.h"
#include "base/path.h"
#include "policy/paths.h"

#define WALK_DEPTH_MAX 256

static const char *const KERNEL_FOLDERS[] = { "/proc", "/sys", "/dev" };

int image_source_locate(struct pool *pool, const struct policy *policy, const char *typed,
			struct image_source *source, struct error *err)
{
	typed = paths_without_transport(typed);
	if (!typed[0])
		return refuse(err, "the path is empty");
	struct resolved place;
	int status = paths_resolve(pool, policy, typed, &place, err);
	*source = (struct image_source){ .name = place.path, .tag = "" };

	/* Both a path and a tag may have colons. */
	for (const char *colon = typed; status == -ENOENT && (colon = strchr(colon + 1, ':'));) {
		struct error other;
		status =
			paths_resolve(pool, policy, pool_copy(pool, typed, (size_t)(colon - typed)),
				      &place, &other);
		source->tag = colon + 1;
		if (status < 0 && status != -ENOENT)
			*err = other;
	}
	source->path = place.path;
	return status < 0 ? status : image_source_inspect(pool, source, err);
}

static int check_root(struct pool *pool, const char *path, struct error *err)
{
	struct resolved home;
	resolve_path(pool, paths_home(pool), &home);
	const char *store = paths_store(pool);
	if (same(path, "/"))
		return refuse(err, "the host's own root can't be an image");
	if (path_within(home.path, path))
		return refuse(err, "%s holds your home folder, so it can't be a root", path);
	if (path_within(store, path) || path_within(path, store))
		return refuse(err, "%s overlaps hutch's state folder, so it can't be a root", path);
	for (size_t i = 0; i < COUNT_OF(KERNEL_FOLDERS); i++)
		if (path_within(path, KERNEL_FOLDERS[i]) && !after_prefix(path, "/dev/shm/"))
			return refuse(err, "%s belongs to the host's kernel", path);
	return 0;
}

int image_source_inspect(struct pool *pool, struct image_source *source, struct error *err)
{
	source->name = source->tag[0] ? pool_printf(pool, "%s:%s", source->path, source->tag)
				      : source->path;
	struct stat st;
	int status = stat_exact(AT_FDCWD, source->path, &st);
	if (status < 0)
		return fail(err, status, "find %s", source->path);
	if (!S_ISREG(st.st_mode) && !S_ISDIR(st.st_mode))
		return refuse(err, "%s is not a file or a folder", source->path);

	if (S_ISREG(st.st_mode))
		source->kind = IMAGE_ARCHIVE;
	else if (stat_exact(AT_FDCWD, path_join(pool, source->path, IMAGE_LAYOUT_MARK), &st) == 0)
		source->kind = IMAGE_LAYOUT;
	else
		source->kind = IMAGE_FOLDER;
	if (source->kind != IMAGE_FOLDER)
		return pool_check(pool, err);
	if (source->tag[0])
		return refuse(err, "%s is not an OCI layout, so it has no tags", source->path);
	return check_root(pool, source->path, err) ?: pool_check(pool, err);
}

bool image_source_is_mount(int folder_fd, const char *name)
{
	struct statx st;
	return statx(folder_fd, name, AT_SYMLINK_NOFOLLOW, 0, &st) == 0 &&
	       st.stx_attributes & STATX_ATTR_MOUNT_ROOT;
}

/* No one can set a ctime, and a folder's own changes with the names in it. */
static int add_to_stamp(SHA2_CTX *hash, int folder_fd, const char *name, int depth)
{
	struct stat st;
	if (fstatat(folder_fd, name, &st, AT_SYMLINK_NOFOLLOW) < 0)
		return -errno;
	if (S_ISDIR(st.st_mode) && depth > 0 && image_source_is_mount(folder_fd, name))
		return 0;
	const int64_t metadata[] = { (int64_t)st.st_ino, st.st_size, clock_ns(st.st_ctim) };
	SHA256Update(hash, (const uint8_t *)metadata, sizeof(metadata));
	if (!S_ISDIR(st.st_mode))
		return 0;
	if (depth > WALK_DEPTH_MAX)
		return -ENAMETOOLONG;

	/* What can't be listed can't be copied either, and the copy says where that is. */
	AUTO_DIR struct dir dir;
	dir_open(&dir, folder_fd, name);
	int status = 0;
	for (const char *inner; status == 0 && (inner = dir_next(&dir));)
		status = add_to_stamp(hash, dir.fd, inner, depth + 1);
	return status;
}

int image_source_stamp(struct pool *pool, const struct image_source *source, const char **stamp,
		       struct error *err)
{
	/* All else in a layout is named by its content. */
	const char *path = source->kind == IMAGE_LAYOUT
				   ? path_join(pool, source->path, "index.json")
				   : source->path;
	SHA2_CTX hash;
	SHA256Init(&hash);
	int status = add_to_stamp(&hash, AT_FDCWD, path, 0);
	if (status < 0)
		return fail(err, status, "inspect %s", path);
	char digits[SHA256_DIGEST_STRING_LENGTH];
	*stamp = pool_string(pool, SHA256End(&hash, digits));
	return pool_check(pool, err);
}
