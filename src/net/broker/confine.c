#include "net/broker/confine.h"

#include <linux/nsfs.h>
#include <sched.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/path.h"
#include "base/resolve.h"
#include "init/identity.h"
#include "init/landlock.h"
#include "init/privileges.h"

/* Looking a name up reads settings, and may load a module. */
static const char *const READABLE[] = {
	"/etc", "/usr", "/lib", "/lib64", "/nix/store", "/gnu/store",
};

int confine_detach(struct error *err)
{
	if (prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) < 0 || signal(SIGPIPE, SIG_IGN) == SIG_ERR ||
	    signal(SIGXFSZ, SIG_IGN) == SIG_ERR || chdir("/") < 0)
		return fail(err, -errno, "set the broker apart");
	return 0;
}

size_t confine_raise_fd_limit(void)
{
	struct rlimit limit = { 0 };
	getrlimit(RLIMIT_NOFILE, &limit);
	struct rlimit raised = { limit.rlim_max, limit.rlim_max };
	return setrlimit(RLIMIT_NOFILE, &raised) == 0 ? raised.rlim_cur : limit.rlim_cur;
}

/* An ordinary user has the right to enter only from within the sandbox's user namespace. */
static int enter_network(int network_fd, bool by_root, struct error *err)
{
	AUTO_CLOSE int user_fd = by_root ? -1 : ioctl(network_fd, NS_GET_USERNS);
	if ((!by_root && setns(user_fd, CLONE_NEWUSER) < 0) || setns(network_fd, CLONE_NEWNET) < 0)
		return fail(err, -errno, "enter the sandbox's network");
	return 0;
}

static int restrict_files(bool is_inside, struct error *err)
{
	AUTO_POOL struct pool pool = { 0 };
	struct strings folders = { 0 };
	for (size_t i = 0; !is_inside && i < COUNT_OF(READABLE); i++)
		strings_add(&pool, &folders, READABLE[i]);

	/* The network manager replaces this file by rename, so it is its folder that counts. */
	struct resolved settings;
	if (!is_inside && resolve_path(&pool, "/etc/resolv.conf", &settings) == 0)
		strings_add_new(&pool, &folders, path_parent(&pool, settings.path));

	int abi = landlock_abi();
	if (abi < 0)
		return fail(err, abi, "ask the kernel about Landlock");
	return abi > 0 ? landlock_restrict_to_reading(abi, &folders, err) : 0;
}

int confine_complete(bool by_root, int network_fd, struct error *err)
{
	/* A sanitizer's shadow memory would count against it. */
	if (!IS_SANITIZED) {
		int status = privileges_lower_limit(RLIMIT_DATA, CONFINE_MEMORY_BYTES);
		if (status < 0)
			return fail(err, status, "bound the broker's memory");
	}
	if (network_fd >= 0 && enter_network(network_fd, by_root, err) < 0)
		return err->code;

	/* The user owns the sandbox's namespaces, and so could change their netfilter tables
	 * through the sockets that we are given. From another user namespace, no one can. */
	if (network_fd < 0 && !by_root && unshare(CLONE_NEWUSER) < 0)
		return fail(err, -errno, "give up the rights over the sandbox's network");
	if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
		return fail(err, -errno, "set no_new_privs");

	struct identity nobody = { by_root, .uid = IDENTITY_UNUSED_ID, .gid = IDENTITY_UNUSED_ID };
	if (restrict_files(network_fd >= 0, err) < 0 || identity_assume(&nobody, err) < 0 ||
	    privileges_drop(err) < 0)
		return err->code;

	/* A change of ids clears this. If the supervisor died first, its channel is closed. */
	if (prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0) < 0)
		return fail(err, -errno, "tie the broker's life to hutch");
	return privileges_filter_broker(err);
}
