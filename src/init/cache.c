#include "init/cache.h"

#include <limits.h>
#include <stdio.h>
#include <unistd.h>

#include "base/fd.h"
#include "init/mounts.h"
#include "init/nodes.h"

/* Each cache has a folder in the scratch tmpfs, which is the current one meanwhile. It has these.
 */
#define HOST "host"
#define WHITEOUTS "whiteouts"
#define DISK "disk"
#define WHOLE "whole"
#define MEMORY "."

static int make_folder(const char *path)
{
	return mkdir(path, 0755) < 0 && errno != EEXIST ? -errno : 0;
}

int cache_clone_layer(const struct step *cache, struct error *err)
{
	AUTO_CLOSE int fd = open_exact(AT_FDCWD, cache->layer, O_PATH | O_DIRECTORY);
	int tree_fd = fd < 0 ? fd : mount_clone(fd, "", MOUNT_WRITABLE);
	return tree_fd < 0 ? fail(err, tree_fd, "mount %s", cache->layer) : tree_fd;
}

/* They lie in a lower layer, where the command can't remove them. */
static int make_whiteouts(const struct step *cache)
{
	int status = 0;
	for (const char *const *name = cache->omitted; status == 0 && name && *name; name++) {
		char path[PATH_MAX];
		if (snprintf(path, sizeof(path), WHITEOUTS "/%s", *name) >= PATH_MAX)
			return -ENAMETOOLONG;
		char *slash = strrchr(path, '/');
		*slash = '\0';
		status = nodes_make(path, &(struct step){ .is_dir = true });
		*slash = '/';
		if (status == 0 && mknod(path, S_IFCHR, 0) < 0)
			status = -errno;
	}
	return status;
}

/* An overlay can't change a file whose owner or group has no id here. */
static int attach_host(const struct root *root, const struct step *cache, int share_fd)
{
	struct stat st;
	if (fstat(share_fd, &st) < 0 || st.st_uid != root->identity->uid ||
	    st.st_gid != root->identity->gid)
		return -EOVERFLOW;
	return make_folder(HOST) ?: mount_attach(share_fd, AT_FDCWD, HOST) ?: make_whiteouts(cache);
}

/* Without "volatile", the end of a run would wait until the whole disk had been synced. */
static int mount_overlay(const struct step *cache, const char *place, bool is_volatile,
			 bool has_host)
{
	char upper[NAME_MAX], work[NAME_MAX], options[4 * NAME_MAX], sealed[NAME_MAX] = "";
	for (size_t i = 0; i < step_count_sealed(cache); i++)
		snprintf(strchr(sealed, '\0'), sizeof(sealed) - strlen(sealed), "%zu%s", i,
			 has_host || cache->sealed[i + 1] ? ":" : "");
	snprintf(upper, sizeof(upper), "%s/%s", place, cache->text);
	snprintf(work, sizeof(work), "%s/%s.work", place, cache->text);
	snprintf(options, sizeof(options),
		 "userxattr,index=off,%slowerdir=%s%s%s,upperdir=%s,workdir=%s",
		 is_volatile ? "volatile," : "", sealed,
		 has_host && cache->omitted && *cache->omitted ? WHITEOUTS ":" : "",
		 has_host ? HOST : "", upper, work);
	int status = make_folder(upper) ?: make_folder(work) ?: make_folder(WHOLE);
	if (status == 0 && mount("hutch", WHOLE, "overlay", 0, options) < 0)
		status = -errno;
	if (status < 0)
		return status;

	/* Where it can't use the work folder, the kernel mounts it read-only. */
	return access(WHOLE, W_OK) < 0 ? -errno : mount_clone(AT_FDCWD, WHOLE, MOUNT_WRITABLE);
}

/* A lasting sandbox would rather start cold than lose its writes when it stops. */
static int mount_best(const struct root *root, const struct step *cache, int share_fd, int layer_fd,
		      bool is_lasting)
{
	const char *place = cache->layer ? DISK : MEMORY;
	int status = cache->layer ? make_folder(DISK) ?: mount_attach(layer_fd, AT_FDCWD, DISK) : 0;
	if (status < 0)
		return status;

	bool has_host = attach_host(root, cache, share_fd) == 0;
	int tree_fd = has_host || cache->sealed
			      ? mount_overlay(cache, place, cache->layer && !is_lasting, has_host)
			      : -1;
	if (tree_fd < 0 && has_host && cache->layer && !is_lasting)
		tree_fd = mount_overlay(cache, MEMORY, false, true);
	if (tree_fd >= 0)
		return tree_fd;

	char upper[NAME_MAX];
	snprintf(upper, sizeof(upper), "%s/%s", place, cache->text);
	return make_folder(upper) ?: mount_clone(AT_FDCWD, upper, MOUNT_WRITABLE);
}

int cache_mount(const struct root *root, const struct step *cache, bool is_lasting,
		struct error *err)
{
	bool by_root = root->identity->by_root;
	AUTO_CLOSE int share_fd =
		by_root ? root->take_share(root->context, err) : mount_clone_share(cache, err);
	if (share_fd < 0)
		return share_fd;
	AUTO_CLOSE int layer_fd = -1;
	if (cache->layer && (layer_fd = by_root ? root->take_share(root->context, err)
						: cache_clone_layer(cache, err)) < 0)
		return layer_fd;

	int status = mkdir(cache->text, 0700) < 0 || chdir(cache->text) < 0 ? -errno : 0;
	for (size_t i = 0; status == 0 && i < step_count_sealed(cache); i++) {
		char name[24];
		snprintf(name, sizeof(name), "%zu", i);
		AUTO_CLOSE int fd =
			by_root ? root->take_share(root->context, err)
				: cache_clone_layer(&(struct step){ .layer = cache->sealed[i] },
						    err);
		status = fd < 0 ? fd : make_folder(name) ?: mount_attach(fd, AT_FDCWD, name);
	}
	AUTO_CLOSE int tree_fd = status ?: mount_best(root, cache, share_fd, layer_fd, is_lasting);
	status = fchdir(root->scratch_fd) < 0 ? -errno : tree_fd;
	return status < 0 ? fail(err, status, "lay a private layer over %s", cache->source)
			  : take_fd(&tree_fd);
}
