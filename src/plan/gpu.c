/* --gpu: the render and compute devices, what /sys says of them, and their drivers' files. */
#include <fnmatch.h>
#include <sys/statvfs.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "base/expand.h"
#include "base/fd.h"
#include "plan/parts.h"

#define FROM_GPU FROM("--gpu")
#define OWN_NODES "devices" /* in the state folder */
#define IMAGE_FOLDER "/run/hutch-gpu"

/* Patterns. /dev/dri/card* and /dev/nvidia-modeset are left out: they control the screens. */
static const char *const DEVICES[] = {
	"dri/renderD*",     "kfd", "nvidia[0-9]*", "nvidiactl", "nvidia-uvm",
	"nvidia-uvm-tools", "dxg", NULL,
};

/* What the drivers read, beside each device's own folder. */
static const char *const KERNEL_FILES[] = {
	"sys/module/nvidia*",
	"sys/module/amdgpu",
	"sys/bus/pci/drivers/nvidia/*:*",
	"sys/devices/system/node",
	"sys/devices/system/memory/block_size_bytes",
	NULL,
};

/* What a driver installs outside /usr. */
static const char *const DRIVER_FILES[] = {
	"etc/OpenCL", "etc/vulkan",         "etc/glvnd",
	"etc/egl",    "etc/nvidia/current", "etc/nvidia/nvidia-*",
	"etc/drirc",  "opt/rocm*",          "opt/amdgpu*",
	"opt/cuda",   "opt/intel/oneapi",   "run/opengl-driver",
	NULL,
};

/* The first of these that has libcuda has the libraries of this architecture. */
static const char *const LIBRARY_FOLDERS[] = {
	"/usr/lib/x86_64-linux-gnu",
	"/usr/lib/aarch64-linux-gnu",
	"/usr/lib/wsl/lib",
	"/run/opengl-driver/lib",
	"/usr/lib64",
	"/usr/lib",
	NULL,
};

/* These must be of the kernel driver's version, so no image can bring its own. */
static const char *const NVIDIA_LIBRARIES[] = {
	"libcuda.so*", "libnvidia-*.so*", "libnvcuvid.so*", "libnvoptix.so*", "libdxcore.so", NULL,
};

static int find(struct plan *plan, const char *folder, const char *const *patterns,
		struct strings *paths, struct error *err)
{
	for (; *patterns; patterns++)
		if (expand_pattern(&plan->pool, folder, *patterns, paths, err) < 0)
			return error_prefix(err, "--gpu");
	return 0;
}

/* Read-only, with the links that lead to it unless it has a `dest`. Returns where they end. */
static const char *share(struct plan *plan, const char *path, const char *dest)
{
	struct resolved source;
	if (resolve_path(&plan->pool, path, &source) < 0 || same(source.path, "/") ||
	    resolved_link_in(&source, &plan->writable))
		return NULL;
	plan_add_share(plan, &source, (struct step){ .path = dest, .origin = FROM_GPU });
	return source.path;
}

static int share_all(struct plan *plan, const char *const *patterns, struct error *err)
{
	struct strings paths = { 0 };
	int status = find(plan, "/", patterns, &paths, err);
	for (size_t i = 0; i < paths.count; i++)
		share(plan, paths.items[i], NULL);
	return status;
}

/* Drivers find a device through its class or its bus, where `list` has a link to it. */
static void share_listing(struct plan *plan, const char *device, const char *list)
{
	struct resolved subsystem;
	if (resolve_from(&plan->pool, device, "subsystem", &subsystem) == 0)
		share(plan,
		      pool_printf(&plan->pool, "%s/%s%s", subsystem.path, list, path_name(device)),
		      NULL);
}

static void share_description(struct plan *plan, dev_t number)
{
	const char *node = share(
		plan, pool_printf(&plan->pool, "/sys/dev/char/%u:%u", major(number), minor(number)),
		NULL);
	if (!node)
		return;
	share_listing(plan, node, "");
	const char *hardware = share(plan, path_join(&plan->pool, node, "device"), NULL);
	if (hardware)
		share_listing(plan, hardware, "devices/");
}

/* Root's command is in no group, and /dev takes no id map, so it gets a node of its own. */
static int make_own_node(struct plan *plan, dev_t number, const char **path, struct error *err)
{
	const char *store;
	if (plan_find_store(&plan->pool, plan, &store, err) < 0)
		return err->code;
	const char *folder = path_join(&plan->pool, store, OWN_NODES);
	const struct identity *identity = &plan->identity;
	*path = pool_printf(&plan->pool, "%s/%u-%u-%u", folder, major(number), minor(number),
			    identity->host_uid);
	struct statvfs fs;
	int status = make_own_folder(folder);
	if (status < 0 || statvfs(folder, &fs) < 0 ||
	    (mknod(*path, S_IFCHR | 0600, number) < 0 && errno != EEXIST) ||
	    lchown(*path, identity->host_uid, identity->host_gid) < 0)
		return fail(err, status < 0 ? status : -errno, "make %s", *path);
	return fs.f_flag & ST_NODEV
		       ? refuse(err, "%s is mounted nodev. Run hutch as an ordinary user", folder)
		       : 0;
}

/* Returns 1 if it is shared. */
static int add_device(struct plan *plan, const char *path, struct error *err)
{
	struct stat st;
	if (!resolve_finds(&plan->pool, path, &st) || !S_ISCHR(st.st_mode))
		return 0;
	if (access(path, R_OK | W_OK) < 0)
		return refuse(err,
			      "you may not open %s. Join the group that owns it, and log in again",
			      path);
	const char *source = path;
	if (plan->identity.by_root && (~st.st_mode & (S_IROTH | S_IWOTH)) &&
	    make_own_node(plan, st.st_rdev, &source, err) < 0)
		return err->code;
	plan_add(plan, (struct step){ STEP_DEVICE, path, source, .origin = FROM_GPU });
	share_description(plan, st.st_rdev);
	return 1;
}

static void add_to_library_path(struct plan *plan)
{
	const char *rest = "";
	for (size_t i = 0; i < plan->root.env.count; i++)
		rest = after_prefix(plan->root.env.items[i], "LD_LIBRARY_PATH=") ?: rest;
	plan_set_variable(plan, "LD_LIBRARY_PATH",
			  pool_printf(&plan->pool, IMAGE_FOLDER "%s%s", rest[0] ? ":" : "", rest));
}

static int lend_to_image(struct plan *plan, struct error *err)
{
	struct pool *pool = &plan->pool;
	const char *const *folder = LIBRARY_FOLDERS;
	while (*folder && access(path_join(pool, *folder, "libcuda.so.1"), F_OK) < 0)
		folder++;
	if (!*folder)
		return 0;

	struct strings paths = { 0 };
	int status = find(plan, *folder, NVIDIA_LIBRARIES, &paths, err);
	for (size_t i = 0; i < paths.count; i++)
		share(plan, paths.items[i],
		      path_join(pool, IMAGE_FOLDER, path_name(paths.items[i])));
	share(plan, "/usr/bin/nvidia-smi", "/usr/bin/nvidia-smi");
	add_to_library_path(plan);
	return status;
}

bool plan_is_gpu_device(const char *path)
{
	const char *name = path_below(path, "/dev");
	for (const char *const *pattern = DEVICES; name && *pattern; pattern++)
		if (fnmatch(*pattern, name, FNM_PATHNAME) == 0)
			return true;
	return false;
}

int plan_gpu(struct plan *plan, struct error *err)
{
	struct strings devices = { 0 };
	if (find(plan, "/dev", DEVICES, &devices, err) < 0)
		return err->code;
	int count = 0;
	for (size_t i = 0; i < devices.count; i++) {
		int status = add_device(plan, devices.items[i], err);
		if (status < 0)
			return error_prefix(err, "--gpu");
		count += status;
	}
	if (count == 0)
		return refuse(
			err,
			"--gpu: this machine has no GPU device, such as /dev/dri/renderD128 or /dev/nvidia0. Load its driver, or leave the option out");
	if (strings_have(&devices, "/dev/nvidiactl") && !strings_have(&devices, "/dev/nvidia-uvm"))
		plan_notice(
			plan,
			"--gpu: CUDA needs /dev/nvidia-uvm, which can't be made from inside. To make it: nvidia-modprobe -u -c 0");
	if (share_all(plan, KERNEL_FILES, err) < 0)
		return err->code;
	return plan->policy->image ? lend_to_image(plan, err) : share_all(plan, DRIVER_FILES, err);
}
