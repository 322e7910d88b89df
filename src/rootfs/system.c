#include "rootfs/system.h"

#include <fnmatch.h>
#include <limits.h>
#include <unistd.h>

#include "base/dir.h"
#include "init/spec.h"

static const char *const SYSTEM_FOLDERS[] = {
	"/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/nix/store", "/gnu/store",
};

/* Runtimes size their thread pools and heaps from these. */
static const char *const HARDWARE_FOLDERS[] = {
	"/sys/devices/system/cpu",
	"/sys/kernel/mm/transparent_hugepage",
};

/*
 * What programs need of /etc even if it was generated or edited. The rest is shown only as a
 * package shipped it; see etc_contents.h. These are patterns for names, or for paths below a name.
 */
static const char *const ETC[] = {
	"alternatives",
	"ld.so.cache",
	"ld.so.conf",
	"ld.so.conf.d",
	"ld-musl-*.path",
	"localtime",

	"os-release",
	"debian_version",
	"lsb-release",
	"redhat-release",
	"protocols",
	"services",
	"mime.types",
	"inputrc",

	"chromium.d/default-flags", /* Debian's script fails if that folder is empty */
	"fonts",
	"groff",
	"manpath.config",
	"ssl/certs",
	"ssl/cert.pem",
	"ssl/ca-bundle.pem",
	"ssl/openssl.cnf",
	"pki/tls/certs",
	"pki/tls/cert.pem",
	"pki/tls/openssl.cnf",
	"pki/tls/openssl.d",
	"pki/ca-trust",
	"pki/java",
	"ca-certificates/extracted",
	"crypto-policies",

	"java*",
	"m2.conf",
	"maven/m2.conf",
	"maven/logging",
	"R",
	"php",
	"texmf",
	"clang",
	"fpc*.cfg",
	"gnucobol",
};

/*
 * A link in /etc that leads into a system folder shows nothing new, so all such links come along.
 * That is most of NixOS's /etc. These come neither so nor as shipped files: the sandbox has its
 * own, or they would reset PATH, or ssh would refuse their owner.
 */
static const char *const ETC_LEFT_OUT[] = {
	"passwd",     "group",     "hosts", "hostname",      "resolv.conf", "nsswitch.conf",
	"machine-id", "gitconfig", "mtab",  "profile",       "bashrc",      "bash.bashrc",
	"zshenv",     "zprofile",  "zshrc", "ld.so.preload", "ssh",         NULL,
};

static const char *const DEVICES[] = {
	"/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty",
};

/* clang-format off */
static const struct step FIXTURES[] = {
	{ STEP_SEALED,  "/dev",            .source = "dev" },
	{ STEP_SEALED,  PLAN_GUIDE_FOLDER, .source = PLAN_GUIDE_SOURCE },
	{ STEP_PRIVATE, "/tmp",            .source = "tmp" },
	{ STEP_PRIVATE, "/var/tmp",        .source = "tmp-var" },
	{ STEP_PRIVATE, "/dev/shm",        .source = "tmp-shm" },
	{ STEP_PRIVATE, "/run",            .source = "run" },
	{ STEP_PROC,    "/proc",           .source = NULL },
	{ STEP_PTYS,    "/dev/pts",        .source = NULL },
	{ STEP_LINK,    "/dev/ptmx",       .text = "pts/ptmx" },
	{ STEP_LINK,    "/dev/fd",         .text = "/proc/self/fd" },
	{ STEP_LINK,    "/dev/stdin",      .text = "/proc/self/fd/0" },
	{ STEP_LINK,    "/dev/stdout",     .text = "/proc/self/fd/1" },
	{ STEP_LINK,    "/dev/stderr",     .text = "/proc/self/fd/2" },
	{ STEP_LINK,    "/var/run",        .text = "../run" },
	{ STEP_LINK,    "/etc/mtab",       .text = "/proc/self/mounts" },
	{ STEP_FILE,    "/etc/hostname",   .text = SPEC_HOSTNAME "\n" },
};
/* clang-format on */

bool plan_is_system_path(const char *path)
{
	for (size_t i = 0; i < COUNT_OF(SYSTEM_FOLDERS); i++)
		if (path_within(path, SYSTEM_FOLDERS[i]))
			return true;
	return false;
}

bool system_leaves_out_of_etc(const char *name)
{
	return listed(ETC_LEFT_OUT, name);
}

static void share_if_present(struct plan *plan, const char *folder, const char *name)
{
	struct resolved source;
	if (resolve_from(&plan->pool, folder, name, &source) < 0 || same(source.path, "/") ||
	    resolved_link_in(&source, &plan->writable))
		return;
	if (source.links.count > 0 && path_within(source.path, "/usr"))
		plan_add_links(plan, &source, FROM_SYSTEM);
	else
		plan_add_share(
			plan, &source,
			(struct step){ .origin = FROM_SYSTEM, .trusted = source.links.count == 0 });
}

/* Most of the system's links lead straight into its folders, and need not be followed. Returns
 * whether that is all there is to do. */
static bool copy_system_link(struct plan *plan, const char *folder, const char *name)
{
	char target[PATH_MAX];
	const char *path = path_join(&plan->pool, folder, name);
	ssize_t size = readlink(path, target, sizeof(target));
	if (size <= 0)
		return errno == ENOENT;

	const char *text = pool_copy(&plan->pool, target, (size_t)size);
	const char *end = path_clean(&plan->pool, path_join(&plan->pool, folder, text));
	if (!plan_is_system_path(end) && !path_within(end, SYSTEM_NIXOS_ETC))
		return false;
	plan_add(plan, (struct step){ STEP_LINK, path, .text = text, .origin = FROM_SYSTEM });
	return true;
}

static void share_link(struct plan *plan, const char *folder, const char *name)
{
	if (!copy_system_link(plan, folder, name))
		share_if_present(plan, folder, name);
}

static bool names_etc_entry(const char *pattern, const char *name)
{
	const char *rest = after_prefix(pattern, name);
	if (rest)
		return rest[0] == '\0' || rest[0] == '/' || rest[0] == '*';
	return strchr(pattern, '*') && fnmatch(pattern, name, 0) == 0;
}

static void share_etc_entry(struct plan *plan, const char *pattern, const char *name,
			    unsigned char type)
{
	const char *path = path_join(&plan->pool, "/etc", strchr(pattern, '/') ? pattern : name);
	struct stat st;
	if (strchr(pattern, '/') && type == DT_DIR)
		type = resolve_finds(&plan->pool, path, &st) ? IFTODT(st.st_mode) : DT_UNKNOWN;

	if (type == DT_LNK)
		share_if_present(plan, "/etc", path);
	else if (type == DT_DIR || type == DT_REG)
		plan_add(plan, (struct step){ STEP_SHARE, path, path, .origin = FROM_SYSTEM,
					      .is_dir = type == DT_DIR, .trusted = true });
}

static void share_etc(struct plan *plan)
{
	AUTO_DIR struct dir dir;
	dir_open(&dir, AT_FDCWD, "/etc");
	for (const char *name; (name = dir_next(&dir));) {
		if (dir.type == DT_LNK &&
		    (listed(ETC_LEFT_OUT, name) || copy_system_link(plan, "/etc", name)))
			continue;
		for (size_t i = 0; i < COUNT_OF(ETC); i++)
			if (ETC[i][0] == name[0] && names_etc_entry(ETC[i], name))
				share_etc_entry(plan, ETC[i], name, dir.type);
	}
	pool_note(&plan->pool, dir.error, "/etc");
}

/* A copy of the system has all of those but the stores, which are never written to. */
static void share_system(struct plan *plan)
{
	for (size_t i = 0; !plan->policy->image && i < COUNT_OF(SYSTEM_FOLDERS); i++)
		if (!plan_has_rootfs(plan) || ends_with(SYSTEM_FOLDERS[i], "/store"))
			share_link(plan, "/", SYSTEM_FOLDERS[i]);
	if (plan_has_rootfs(plan))
		return;
	plan_add(plan, (struct step){ STEP_SEALED, "/", "root", .origin = FROM_SYSTEM });
	share_etc(plan);
}

static void share_hardware(struct plan *plan)
{
	for (size_t i = 0; i < COUNT_OF(HARDWARE_FOLDERS); i++)
		share_if_present(plan, "/", HARDWARE_FOLDERS[i]);
	for (size_t i = 0; i < COUNT_OF(DEVICES); i++)
		plan_add(plan, (struct step){ STEP_DEVICE, DEVICES[i], DEVICES[i],
					      .origin = FROM_SYSTEM, .trusted = true });
}

void plan_system(struct plan *plan)
{
	for (size_t i = 0; i < COUNT_OF(FIXTURES); i++) {
		struct step step = FIXTURES[i];
		step.origin = FROM_SYSTEM;
		plan_add(plan, step);
	}

	share_system(plan);
	share_hardware(plan);
}

void plan_system_of_engine_root(struct plan *plan)
{
	plan_add(plan, (struct step){ STEP_SEALED, "/", "engine" });
	plan_add(plan, (struct step){ STEP_PROC, "/proc" });
	plan_add(plan, (struct step){ STEP_PTYS, "/dev/pts" });
	for (size_t i = 0; i < COUNT_OF(SYSTEM_FOLDERS); i++)
		share_link(plan, "/", SYSTEM_FOLDERS[i]);
	share_if_present(plan, "/etc", "ld.so.cache");
	share_hardware(plan);
	for (size_t i = 0; i < plan->layout.count; i++)
		plan->layout.steps[i].is_base = true;
}
