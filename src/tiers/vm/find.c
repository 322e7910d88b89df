#include <sys/utsname.h>
#include <unistd.h>

#include "base/dir.h"
#include "base/path.h"
#include "tiers/guest/plan.h"
#include "tiers/vm/modules.h"

#define MODULES_FOLDER "/lib/modules"

static const char *first_of(const char *const *paths)
{
	struct stat st;
	while (*paths && !(stat(*paths, &st) == 0 && S_ISREG(st.st_mode) && (st.st_mode & S_IXOTH)))
		paths++;
	return *paths;
}

#define FIRST_OF(...) first_of((const char *const[]){ __VA_ARGS__, NULL })

static int refuse_missing(const char *tier, const char *what, const char *package,
			  struct error *err)
{
	refuse(err, "--isolation %s needs %s, which is not installed", tier, what);
	return error_advise(err, "On Debian and Ubuntu: sudo apt-get install %s", package);
}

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
		return refuse_missing("vm", "a kernel with virtiofs in /boot",
				      "linux-image-cloud-amd64 (on Ubuntu, linux-image-virtual)",
				      err);
	refuse(err, "--isolation vm needs to read the kernel %s", closed);
	return error_advise(err,
			    "To allow that: sudo dpkg-statoverride --update --add root root 644 %s",
			    closed);
}

int engine_find(struct pool *pool, enum tier tier, struct guest_config *config, struct error *err)
{
	const char **paths = config->paths;
	if (tier == TIER_GVISOR)
		return (paths[GUEST_ENGINE] = FIRST_OF("/usr/local/bin/runsc", "/usr/bin/runsc"))
			       ? 0
			       : refuse_missing("gvisor", "runsc in /usr/bin or /usr/local/bin",
						"runsc", err);
	struct utsname host = { 0 };
	uname(&host);
	if (!same(host.machine, "x86_64"))
		return refuse(err, "--isolation vm needs x86-64. On %s, use --isolation gvisor",
			      host.machine);
	paths[GUEST_ENGINE] =
		FIRST_OF("/usr/local/bin/qemu-system-x86_64", "/usr/bin/qemu-system-x86_64");
	paths[GUEST_FILE_SERVER] =
		FIRST_OF("/usr/libexec/virtiofsd", "/usr/lib/virtiofsd", "/usr/lib/qemu/virtiofsd");
	if (!paths[GUEST_ENGINE])
		return refuse_missing("vm", "QEMU", "qemu-system-x86", err);
	if (!paths[GUEST_FILE_SERVER])
		return refuse_missing(
			"vm", "virtiofsd",
			"virtiofsd (before Debian 13 and Ubuntu 24.04, qemu-system-common)", err);
	return find_kernel(pool, config, err) ?: pool_check(pool, err);
}

int engine_find_disk_maker(const char **path, struct error *err)
{
	*path = FIRST_OF("/usr/sbin/mke2fs", "/sbin/mke2fs", "/usr/bin/mke2fs");
	return *path ? 0 : refuse_missing("vm with --sudo", "mke2fs", "e2fsprogs", err);
}

int engine_check_kvm(struct error *err)
{
	AUTO_CLOSE int fd = open_trusted(AT_FDCWD, KVM_PATH, O_RDWR);
	if (fd >= 0)
		return 0;
	fail(err, fd, "open " KVM_PATH ", which --isolation vm needs");
	error_advise(err, fd == -EACCES
				  ? "To allow it: sudo adduser $USER kvm, and log in again"
				  : "Without KVM, --isolation gvisor also has a kernel of its own");
	return error_advise(err, ENGINE_EMULATION_ADVICE);
}
