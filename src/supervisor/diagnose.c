#include "supervisor/diagnose.h"

#include <stdlib.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "base/fd.h"
#include "init/landlock.h"
#include "plan/core/plan.h"

/* The first to count RLIMIT_NPROC for each user namespace; mounting by descriptor is older. */
#define KERNEL_MAJOR_MIN 5
#define KERNEL_MINOR_MIN 14

static bool setting_is(const char *path, const char *value)
{
	char text[32];
	return read_small(AT_FDCWD, path, text, sizeof(text)) > 0 && same(text, value);
}

void host_facts_gather(struct host_facts *facts)
{
	struct utsname host = { 0 };
	uname(&host);
	char *rest;
	long major = strtol(host.release, &rest, 10);
	long minor = rest[0] == '.' ? strtol(rest + 1, NULL, 10) : 0;

	*facts = (struct host_facts){
		.is_root = geteuid() == 0,
		.kernel_too_old = major < KERNEL_MAJOR_MIN ||
				  (major == KERNEL_MAJOR_MIN && minor < KERNEL_MINOR_MIN),
		.is_wsl1 = ends_with(host.release, "-Microsoft"),
		.apparmor_restricts =
			setting_is("/proc/sys/kernel/apparmor_restrict_unprivileged_userns", "1\n"),
		.clone_switched_off =
			setting_is("/proc/sys/kernel/unprivileged_userns_clone", "0\n"),
		.no_namespaces_allowed = setting_is("/proc/sys/user/max_user_namespaces", "0\n"),
		.in_container =
			access("/.dockerenv", F_OK) == 0 || access("/run/.containerenv", F_OK) == 0,
		.has_weaker_tier = landlock_abi() >= LANDLOCK_ABI_SIGNALS,
		.in_hutch = access(PLAN_GUIDE_FOLDER "/README", F_OK) == 0 ||
			    ends_with(getenv("HUTCH") ?: "", "/" PLAN_GUIDE_SOURCE "/README"),
	};
	if (readlink("/proc/self/exe", facts->program, sizeof(facts->program) - 1) < 0)
		facts->program[0] = '\0';
}

/* It is never chosen for the user. */
static void offer_weaker_tier(const struct host_facts *facts, struct error *err)
{
	error_advise(err,
		     "%s --isolation landlock, which needs no namespace but is weaker: it has no "
		     "network or --cow, can't protect git's hooks or hide files in the workspace, "
		     "and shows your processes",
		     facts->has_weaker_tier
			     ? "Or use"
			     : "With Landlock on Linux 6.12 or later, you could use");
}

static void advise_on_shortage(const struct host_facts *facts, struct error *err)
{
	error_advise(err,
		     "%s. To raise the limit: sudo sysctl -w user.max_user_namespaces=16384 "
		     "(and likewise for user.max_net_namespaces)",
		     facts->no_namespaces_allowed ? "This host allows no user namespaces"
						  : "This host's namespaces are used up");
	offer_weaker_tier(facts, err);
}

/* A profile for a program that its user can replace would lift the restriction for all. */
static void advise_on_apparmor(const struct host_facts *facts, struct error *err)
{
	bool is_packaged = same(facts->program, "/usr/bin/hutch");
	bool is_installed = is_packaged || same(facts->program, "/usr/local/bin/hutch");
	error_advise(err,
		     "AppArmor keeps user namespaces from programs that have no profile. To allow "
		     "them for hutch: %ssudo install -m644 /usr%s/share/hutch/hutch.apparmor "
		     "/etc/apparmor.d/hutch && sudo apparmor_parser -r /etc/apparmor.d/hutch",
		     is_installed ? "" : "use the copy from sudo make install, after ",
		     is_packaged ? "" : "/local");
}

static void advise_on_denial(const struct host_facts *facts, struct error *err)
{
	if (facts->clone_switched_off && !facts->is_root)
		error_advise(err,
			     "User namespaces are switched off for ordinary users. To allow them: "
			     "sudo sysctl -w kernel.unprivileged_userns_clone=1");
	else if (facts->in_container)
		error_advise(err,
			     "This container forbids namespaces or a new /proc. Start it with "
			     "--security-opt seccomp=unconfined --security-opt apparmor=unconfined "
			     "--security-opt systempaths=unconfined%s",
			     facts->is_root ? ", and with --user for an ordinary user" : "");
	else if (facts->apparmor_restricts && !facts->is_root)
		advise_on_apparmor(facts, err);
	else
		error_advise(err, "A security module, a seccomp filter or a chroot may forbid it; "
				  "'hutch doctor' tries each step");
	offer_weaker_tier(facts, err);
}

void diagnose(const struct host_facts *facts, struct error *err)
{
	if (err->has_advice)
		return;
	bool denied = err->code == -EPERM || err->code == -EACCES;
	bool forbidden = err->code == -EPERM || err->code == -ENOSYS ||
			 (denied && err->kind == ERROR_NO_NAMESPACES);
	if (facts->in_hutch && forbidden)
		error_advise(
			err,
			"This is a hutch sandbox already, and they don't nest unless the outer one has --nested");
	else if (facts->is_wsl1)
		error_advise(err,
			     "WSL 1 has no Linux kernel. To switch: wsl --set-version DISTRO 2");
	else if (facts->kernel_too_old && (err->code == -ENOSYS || err->code == -EINVAL))
		error_advise(err, "hutch needs Linux %d.%d or later", KERNEL_MAJOR_MIN,
			     KERNEL_MINOR_MIN);
	else if (err->code == -ENOSPC && err->kind == ERROR_NO_NAMESPACES)
		advise_on_shortage(facts, err);
	else if (forbidden || (denied && facts->apparmor_restricts && !facts->in_hutch))
		advise_on_denial(facts, err);
}

void diagnose_here(struct error *err)
{
	struct host_facts facts;
	host_facts_gather(&facts);
	diagnose(&facts, err);
}
