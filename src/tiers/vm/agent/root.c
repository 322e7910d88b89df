/* Puts a VM's root together from the view and, with --sudo, from its disk. */
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/mount.h>
#include <unistd.h>

/* It must follow sys/mount.h. */
#include <linux/fs.h>

#include "base/fd.h"
#include "base/path.h"
#include "init/sudo.h"
#include "tiers/vm/agent/vm.h"

#define ROOT "/new"
#define PROGRAM_BYTES_MAX (16 * MIB)
#define GUARDED (MS_NOSUID | MS_NODEV)

static void make_folders(struct pool *pool, const char *path)
{
	if (mkdir(path, 0755) < 0 && errno == ENOENT) {
		make_folders(pool, path_parent(pool, path));
		mkdir(path, 0755);
	}
}

/* Makes the mount point if it must. */
static int place(struct pool *pool, const char *source, const char *target, const char *type,
		 unsigned long flags, const char *options, struct error *err)
{
	if (mount(source, target, type, flags, options) == 0)
		return 0;
	struct stat st;
	bool is_file = (flags & MS_BIND) && stat(source, &st) == 0 && !S_ISDIR(st.st_mode);
	make_folders(pool, is_file ? path_parent(pool, target) : target);
	if (is_file)
		mknod(target, S_IFREG, 0);
	return mount(source, target, type, flags, options) < 0
		       ? fail(err, -errno, "mount %s", after_prefix(target, ROOT) ?: target)
		       : 0;
}

static int bind_to(struct pool *pool, const char *source, const char *path, struct error *err)
{
	return place(pool, source, pool_printf(pool, ROOT "%s", path), NULL, MS_BIND, NULL, err);
}

static int guest_mount(struct guest *guest, enum guest_mount kind, const char *path,
		       struct error *err)
{
	struct pool *pool = &guest->pool;
	const char *source = pool_printf(pool, "%s%s",
					 kind == GUEST_MOUNT_CACHED ? "/cached" : "/live", path),
		   *target = pool_printf(pool, ROOT "%s", path);
	if (kind == GUEST_MOUNT_TEMP)
		return place(pool, "hutch", target, "tmpfs", GUARDED,
			     pool_printf(pool, "size=%" PRIu64 ",mode=%s",
					 guest->config.numbers[GUEST_TEMP_BYTES],
					 same(path, "/run") ? "755" : "1777"),
			     err);
	char text[PATH_MAX] = "";
	if (readlink(source, text, sizeof(text) - 1) < 0)
		return errno == ENOENT ? 0 : bind_to(pool, source, path, err);
	make_folders(pool, path_parent(pool, target));
	return symlink(text, target) < 0 ? fail(err, -errno, "make the link %s", path) : 0;
}

/* Docker's own overlays can't lie on ours. */
static int mount_disk(struct guest *guest, struct error *err)
{
	struct pool *pool = &guest->pool;
	if (place(pool, "/dev/vda", "/disk", "ext4", MS_NOATIME, "discard,noinit_itable", err) < 0)
		return err->code;
	guest->disk_fd = open_trusted(AT_FDCWD, "/disk", O_RDONLY);

	/* Blocks that were being written when the VM was killed are free, but still take the host's
	 * space. */
	if (guest->config.numbers[GUEST_IS_LASTING] && fork() == 0)
		_exit(ioctl(guest->disk_fd, FITRIM, &(struct fstrim_range){ 0, UINT64_MAX }) < 0);
	static const char *const FOLDERS[] = { "/disk/root", "/disk/work", "/disk/docker",
					       "/disk/containerd" };
	for (size_t i = 0; i < COUNT_OF(FOLDERS); i++)
		mkdir(FOLDERS[i], 0755);
	if (place(pool, "hutch", ROOT, "overlay", 0,
		  "lowerdir=/cached,upperdir=/disk/root,workdir=/disk/work,redirect_dir=on,index=off,xino=off",
		  err) < 0 ||
	    bind_to(pool, "/disk/docker", "/var/lib/docker", err) < 0)
		return err->code;
	return bind_to(pool, "/disk/containerd", "/var/lib/containerd", err);
}

static int copy_program(const char *from, const char *to, mode_t mode)
{
	AUTO_TEXT struct text program = { 0 };
	AUTO_CLOSE int fd = create_exact(AT_FDCWD, to, O_WRONLY, 0);
	int status = fd < 0 ? fd : read_trusted(from, PROGRAM_BYTES_MAX, &program);
	status = status ?: write_all(fd, program.data, program.size);
	return status == 0 && fchmod(fd, mode) < 0 ? -errno : status;
}

static int equip_root(struct guest *guest, struct error *err)
{
	mkdir(GUEST_OWN_FOLDER, 0755);
	int status = copy_program("/cached" SUDO_PATH, GUEST_OWN_FOLDER "/sudo", S_ISUID | 0755);
	status = status ?: copy_program("/init", GUEST_OWN_FOLDER "/modprobe", 0700);
	status = status
			 ?: write_setting(AT_FDCWD, "/proc/sys/kernel/modprobe",
					  GUEST_OWN_FOLDER "/modprobe");
	status = status
			 ?: write_setting(AT_FDCWD, "/proc/sys/net/ipv4/ip_unprivileged_port_start",
					  "0");
	return status < 0 ? fail(err, status, "set up sudo")
			  : bind_to(&guest->pool, GUEST_OWN_FOLDER "/sudo", SUDO_PATH, err);
}

static int mount_kernel_folders(struct pool *pool, struct error *err)
{
	static const char *const LINKS[][2] = { { "/proc/self/fd", "/dev/fd" },
						{ "/proc/self/fd/0", "/dev/stdin" },
						{ "/proc/self/fd/1", "/dev/stdout" },
						{ "/proc/self/fd/2", "/dev/stderr" } };
	for (size_t i = 0; i < COUNT_OF(LINKS); i++)
		if (symlink(LINKS[i][0], LINKS[i][1]) < 0)
			return fail(err, -errno, "make the link %s", LINKS[i][1]);
	if (place(pool, "/dev", ROOT "/dev", NULL, MS_MOVE, NULL, err) < 0 ||
	    place(pool, "/sys", ROOT "/sys", NULL, MS_MOVE, NULL, err) < 0 ||
	    place(pool, "devpts", ROOT "/dev/pts", "devpts", MS_NOSUID, "ptmxmode=666,mode=620",
		  err) < 0)
		return err->code;
	return place(pool, "hutch", ROOT "/dev/shm", "tmpfs", GUARDED, "size=100%", err);
}

static uint64_t count_inodes(const struct guest *guest)
{
	char counts[64] = "";
	read_small(guest->proc_fd, "sys/fs/inode-nr", counts, sizeof(counts));
	return strtoull(counts, NULL, 10);
}

int root_assemble(struct guest *guest, struct error *err)
{
	struct pool *pool = &guest->pool;
	const struct strings *guest_mounts = &guest->config.lists[GUEST_MOUNTS];
	bool has_sudo = guest->config.numbers[GUEST_HAS_SUDO];
	guest->own_inodes = count_inodes(guest);
	if (place(pool, "cached", "/cached", "virtiofs", GUARDED, NULL, err) < 0 ||
	    place(pool, "live", "/live", "virtiofs", GUARDED, NULL, err) < 0)
		return err->code;
	int status = has_sudo ? mount_disk(guest, err) : bind_to(pool, "/cached", "", err);
	for (size_t i = 0; status == 0 && i < guest_mounts->count; i++)
		status = guest_mount(guest, (enum guest_mount)guest_mounts->items[i][0],
				     guest_mounts->items[i] + 1, err);
	if (status < 0 || (has_sudo && equip_root(guest, err) < 0) ||
	    mount_kernel_folders(pool, err) < 0)
		return err->code;
	if (chdir(ROOT) < 0 || mount(".", "/", NULL, MS_MOVE, NULL) < 0 || chroot(".") < 0 ||
	    mount(NULL, "/", NULL, MS_REC | MS_SHARED, NULL) < 0)
		return fail(err, -errno, "enter the sandbox's root");
	return pool_check(pool, err);
}

void root_trim(const struct guest *guest)
{
	if (count_inodes(guest) > guest->own_inodes + guest->config.numbers[GUEST_FILES_MAX] / 2)
		write_setting(guest->proc_fd, "sys/vm/drop_caches", "2");
}
