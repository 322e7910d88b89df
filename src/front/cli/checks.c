#include "front/cli/checks.h"

#include <sched.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/fd.h"
#include "init/landlock.h"
#include "init/privileges.h"
#include "plan/core/tier.h"
#include "policy/options.h"
#include "supervisor/diagnose.h"
#include "supervisor/limits/limits.h"
#include "supervisor/run.h"

/* What a trial run executes; every Linux host has it at this path. */
#define TRIAL_COMMAND "/bin/sh", "-c", ":"

static const struct {
	const char *name;
	unsigned long flag;
} NAMESPACES[] = {
	{ "user-namespace", 0 },
	{ "mount-namespace", CLONE_NEWNS },
	{ "pid-namespace", CLONE_NEWPID },
	{ "network-namespace", CLONE_NEWNET },
	{ "ipc-namespace", CLONE_NEWIPC },
	{ "uts-namespace", CLONE_NEWUTS },
	{ "cgroup-namespace", CLONE_NEWCGROUP },
};

static void add(struct checks *checks, const char *name, enum check_status status,
		const char *detail, const char *fix)
{
	if (checks->count < CHECKS_MAX)
		checks->items[checks->count++] =
			(struct check){ name, status, pool_string(&checks->pool, detail),
					fix ? pool_string(&checks->pool, fix) : NULL };
}

/* A message reads "what went wrong. What to do". */
static void add_problem(struct checks *checks, const char *name, enum check_status status,
			const char *message)
{
	const char *stop = strstr(message, ". ");
	add(checks, name, status,
	    stop ? pool_copy(&checks->pool, message, (size_t)(stop - message)) : message,
	    stop ? stop + 2 : NULL);
}

static void check_kernel(struct checks *checks, const struct host_facts *facts)
{
	struct utsname host = { 0 };
	uname(&host);
	add(checks, "kernel", facts->kernel_too_old ? CHECK_GAP : CHECK_OK,
	    pool_printf(&checks->pool, "Linux %s on %s", host.release, host.machine),
	    facts->kernel_too_old ? "upgrade to Linux 5.14 or later" : NULL);
}

/* Runs `trial` in a child with these new namespaces. Returns 0 or a negative errno. */
static int try_in_child(unsigned long flags, int (*trial)(void))
{
	pid_t pid = (pid_t)syscall(SYS_clone, flags, NULL, NULL, NULL, NULL);
	if (pid == 0)
		_exit(trial ? -trial() : 0);
	int status = 0;
	if (pid < 0 || waitpid(pid, &status, __WALL) < 0)
		return -errno;
	return WIFEXITED(status) ? -WEXITSTATUS(status) : -EPERM;
}

static int load_filter(void)
{
	struct error err;
	return privileges_forbid_gain(&err) < 0 || privileges_drop(&err) < 0
		       ? err.code
		       : privileges_filter_syscalls(0, &(int){ -1 }, &err);
}

static bool check_step(struct checks *checks, const struct host_facts *facts, const char *name,
		       const char *action, int status)
{
	if (status == 0) {
		add(checks, name, CHECK_OK, "works", NULL);
		return true;
	}
	struct error err;
	fail_namespace(&err, status, action);
	diagnose(facts, &err);
	add_problem(checks, name, CHECK_FAILED, err.text);
	return false;
}

static void check_layers(struct checks *checks, const struct host_facts *facts)
{
	/* Every other step needs the first. */
	for (size_t i = 0; i < COUNT_OF(NAMESPACES); i++)
		if (!check_step(checks, facts, NAMESPACES[i].name, "create the namespace",
				try_in_child(CLONE_NEWUSER | NAMESPACES[i].flag, NULL)) &&
		    i == 0)
			return;
	check_step(checks, facts, "seccomp", "drop privileges and load the filter",
		   try_in_child(CLONE_NEWUSER, load_filter));
}

static void check_landlock(struct checks *checks)
{
	int abi = landlock_abi();
	if (abi > 0)
		add(checks, "landlock", CHECK_OK, pool_printf(&checks->pool, "ABI %d", abi), NULL);
	else
		add(checks, "landlock", abi < 0 ? CHECK_FAILED : CHECK_GAP,
		    abi < 0 ? error_reason(abi) : "missing or too old, so that layer is off",
		    "use Linux 5.19 or later, with landlock in the lsm= boot parameter");

	if (abi >= LANDLOCK_ABI_SOCKETS)
		add(checks, "host-sockets", CHECK_OK, "refused, even in a shared folder", NULL);
	else
		add_problem(checks, "host-sockets", CHECK_GAP, landlock_gap());
}

static void ignore_notice(const char *text)
{
	(void)text;
}

/* Runs a sandbox, away from the user's terminal and input. The caller frees the result. */
static struct result trial_run(const char *const *words)
{
	int saved[3];
	AUTO_CLOSE int null_fd = open_trusted(AT_FDCWD, "/dev/null", O_RDWR);
	for (int fd = 0; fd <= STDERR_FILENO; fd++) {
		saved[fd] = fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
		if (saved[fd] >= 0)
			dup2(null_fd, fd);
	}

	struct policy policy = { 0 };

	struct result result = { 0 };
	struct error err;
	if (options_parse(&policy, words, &(struct front_switches){ 0 }, &err) < 0)
		result_fail(&result, &err);
	else
		sandbox_run(&(struct run_request){ &policy, NULL, ignore_notice, .is_trial = true },
			    &result);
	if (!result.message && result.exit_code != 0)
		result_end(&result, OUTCOME_ERROR, "/bin/sh exited with %d", result.exit_code);

	policy_free(&policy);

	for (int fd = 0; fd <= STDERR_FILENO; fd++) {
		dup2(saved[fd], fd);
		close_fd(&saved[fd]);
	}
	return result;
}

static bool check_run(struct checks *checks, const char *name, enum check_status if_not,
		      const char *detail, const char *const *words)
{
	struct result result = trial_run(words);
	bool works = !result.message;
	if (works)
		add(checks, name, CHECK_OK, detail, NULL);
	else
		add_problem(checks, name, if_not, result.message);
	result_free(&result);
	return works;
}

static void check_limit(struct checks *checks, enum limit limit, const char *value,
			const char *if_supervised, bool is_gap)
{
	const char *name = option_for_limit(limit)->name;
	const char *flag = pool_printf(&checks->pool, "--%s=%s", name, value);
	struct result result =
		trial_run((const char *const[]){ "--no-workspace", flag, TRIAL_COMMAND, NULL });
	if (result.message)
		add_problem(checks, name, CHECK_GAP, result.message);
	else if (result.limits[limit] == ENFORCED_BY_KERNEL)
		add(checks, name, CHECK_OK, "enforced by the kernel", NULL);
	else
		add(checks, name, is_gap ? CHECK_GAP : CHECK_OK, if_supervised,
		    is_gap ? limits_cgroup_advice() : NULL);
	result_free(&result);
}

/* One check for each tier but the process tier. */
static void check_tiers(struct checks *checks)
{
	struct pool *pool = &checks->pool;
	for (enum tier tier = TIER_PROCESS + 1; tier < TIER_COUNT; tier++) {
		const struct tier_operations *operations = tier_operations(tier);
		if (TIERS[tier].has_namespaces && !checks->can_run)
			continue;

		const char *name = pool_printf(pool, "isolation-%s", TIERS[tier].name), *found;
		const char *flag = pool_printf(pool, "--isolation=%s", TIERS[tier].name);
		struct error err;
		if (!operations || !operations->check)
			check_run(checks, name, CHECK_GAP, "ran a command",
				  (const char *const[]){ "--no-workspace", flag, TRIAL_COMMAND,
							 NULL });
		else if (operations->check(pool, &found, &err) < 0)
			add_problem(checks, name, CHECK_GAP, err.text);
		else
			add(checks, name, CHECK_OK, found, NULL);
	}
}

void checks_run(struct checks *checks)
{
	struct host_facts facts;
	host_facts_gather(&facts);
	check_kernel(checks, &facts);
	check_layers(checks, &facts);
	check_landlock(checks);

	checks->can_run =
		check_run(checks, "sandbox", CHECK_FAILED, "ran a command with every layer on",
			  (const char *const[]){ "--no-workspace", TRIAL_COMMAND, NULL });
	if (!checks->can_run) {
		check_tiers(checks);
		return;
	}
	check_run(checks, "workspace", CHECK_GAP, "the current folder can be one",
		  (const char *const[]){ TRIAL_COMMAND, NULL });
	check_run(checks, "network", CHECK_GAP, "connections can be led to the broker",
		  (const char *const[]){ "--no-workspace", "--allow=doctor.invalid", TRIAL_COMMAND,
					 NULL });
	add(checks, "users", CHECK_OK,
	    ids_find().has_range
		    ? "real under --sudo, from subordinate ids"
		    : "emulated under --sudo, for want of subordinate ids or newuidmap",
	    NULL);
	check_limit(checks, LIMIT_MEMORY, "256M", "no cgroup: sampled, so a run can overshoot",
		    true);
	check_limit(checks, LIMIT_CPUS, "1", "no cgroup: sampled, and held back by pausing", true);
	check_limit(checks, LIMIT_PIDS, "64", "sampled", true);
	check_limit(checks, LIMIT_IO_RATE, "1G", "by the kernel; buffered writes by pausing",
		    false);

	check_tiers(checks);
}
