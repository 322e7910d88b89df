#include "tiers/vm/find.h"

#include <sys/utsname.h>
#include <unistd.h>

#include "base/dir.h"
#include "base/path.h"
#include "tiers/vm/modules.h"

#define MODULES_FOLDER "/lib/modules"

static bool has_virtiofs(struct pool *pool, const char *folder)
{
	AUTO_TEXT struct text list = { 0 };
	read_trusted(path_join(pool, folder, "modules.builtin"), MODULES_LIST_BYTES_MAX, &list);
	read_trusted(path_join(pool, folder, "modules.dep"), MODULES_LIST_BYTES_MAX, &list);
	return modules_find(pool, text_string(&list), "virtiofs", &(struct strings){ 0 });
}

/* Kernels for clouds boot faster. */
static bool is_better(const char *release, const char *best)
{
	int rank = (strstr(release, "-cloud") != NULL) - (best && strstr(best, "-cloud"));
	return !best || rank > 0 || (rank == 0 && strverscmp(release, best) > 0);
}

static int find_kernel(struct pool *pool, struct guest_config *config, struct error *err)
{
	const char *best = NULL, *closed = NULL;
	AUTO_DIR struct dir dir = { open_trusted(AT_FDCWD, MODULES_FOLDER,
						 O_RDONLY | O_DIRECTORY) };
	for (const char *release; (release = dir_next(&dir));) {
		const char *folder = path_join(pool, MODULES_FOLDER, release),
			   *path = path_join(pool, folder, "vmlinuz");
		if (access(path, F_OK) < 0)
			path = pool_printf(pool, "/boot/vmlinuz-%s", release);
		if (access(path, F_OK) < 0 || !is_better(release, best) ||
		    !has_virtiofs(pool, folder))
			continue;
		if (access(path, R_OK) < 0) {
			closed = path;
			continue;
		}
		best = pool_string(pool, release);
		config->paths[GUEST_KERNEL] = path;
		config->paths[GUEST_MODULES] = folder;
	}
	if (best)
		return 0;
	if (!closed)
		return guest_refuse_missing(
			"vm", "a kernel with virtiofs in /boot",
			"linux-image-cloud-amd64 (on Ubuntu, linux-image-virtual)", err);
	refuse_as(err, ERROR_UNSUPPORTED, "--isolation vm needs to read the kernel %s", closed);
	return error_advise(err,
			    "To allow that: sudo dpkg-statoverride --update --add root root 644 %s",
			    closed);
}

int vm_find(struct pool *pool, struct guest_config *config, struct error *err)
{
	const char **paths = config->paths;
	struct utsname host = { 0 };
	uname(&host);
	if (!same(host.machine, "x86_64"))
		return refuse_as(err, ERROR_UNSUPPORTED,
				 "--isolation vm needs x86-64. On %s, use --isolation gvisor",
				 host.machine);
	paths[GUEST_ENGINE] =
		GUEST_FIND("/usr/local/bin/qemu-system-x86_64", "/usr/bin/qemu-system-x86_64");
	paths[GUEST_FILE_SERVER] = GUEST_FIND("/usr/libexec/virtiofsd", "/usr/lib/virtiofsd",
					      "/usr/lib/qemu/virtiofsd");
	if (!paths[GUEST_ENGINE])
		return guest_refuse_missing("vm", "QEMU", "qemu-system-x86", err);
	if (!paths[GUEST_FILE_SERVER])
		return guest_refuse_missing(
			"vm", "virtiofsd",
			"virtiofsd (before Debian 13 and Ubuntu 24.04, qemu-system-common)", err);
	return find_kernel(pool, config, err) ?: pool_check(pool, err);
}

int vm_find_disk_maker(const char **path, struct error *err)
{
	*path = GUEST_FIND("/usr/sbin/mke2fs", "/sbin/mke2fs", "/usr/bin/mke2fs");
	return *path ? 0 : guest_refuse_missing("vm with --sudo", "mke2fs", "e2fsprogs", err);
}

int vm_check_kvm(struct error *err)
{
	AUTO_CLOSE int fd = open_trusted(AT_FDCWD, KVM_PATH, O_RDWR);
	if (fd >= 0)
		return 0;
	fail(err, fd, "open " KVM_PATH ", which --isolation vm needs");
	error_advise(err, fd == -EACCES
				  ? "To allow it: sudo adduser $USER kvm, and log in again"
				  : "Without KVM, --isolation gvisor also has a kernel of its own");
	error_classify(err, ERROR_UNSUPPORTED);
	return error_advise(err, VM_EMULATION_ADVICE);
}
