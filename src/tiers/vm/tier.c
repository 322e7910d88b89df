/* --isolation vm: the command runs in a QEMU microVM, inside the process tier. */
#include <sys/stat.h>
#include <unistd.h>

#include "base/host.h"
#include "plan/core/tier.h"
#include "policy/paths.h"
#include "rootfs/steps.h"
#include "supervisor/supervisor.h"
#include "tiers/vm/find.h"
#include "tiers/vm/state.h"

/* A VM's size is fixed as it starts, and each gibibyte slows that. */
#define DEFAULT_BYTES (4096 * MIB)
#define KERNEL_BYTES (128 * MIB)
#define KERNEL_SHARE 32
#define STEP_BYTES (64 * MIB)
#define QEMU_BYTES (256 * MIB)

/* The agent starts Docker's services, so their packages must not. */
#define SERVICE_POLICY                                                                             \
	"#!/bin/sh\ncase \" $* \" in *' docker '* | *' containerd '*) exit 101 ;; esac\n"

static int begin(struct plan *plan, struct error *err)
{
	const struct policy *policy = plan->policy;
	if (guest_plan_begin(plan, vm_find, err) < 0 ||
	    (!policy->emulates_vm && vm_check_kvm(err) < 0))
		return err->code;
	strings_add(&plan->pool, &plan->tier.layers, policy->emulates_vm ? "tcg" : "kvm");
	plan->tier.opens_low_ports = true;
	if (policy->sudo)
		plan->tier.guide = GUEST_GUIDE
			"Root is real. If Docker is installed, its engine starts on first use.\n";
	return 0;
}

static void fit_limits(struct limits *limits)
{
	uint64_t *bytes = &limits->values[LIMIT_MEMORY], ram = host_ram_bytes();
	if (limits->policy->limits[LIMIT_MEMORY] == LIMIT_DEFAULT)
		*bytes = min_u64(DEFAULT_BYTES, ram / 2 / MIB * MIB);
	uint64_t size = min_u64(*bytes ?: ram, ram);
	size += size / KERNEL_SHARE + KERNEL_BYTES + STEP_BYTES - 1;
	limits->guest.ram_bytes = size / STEP_BYTES * STEP_BYTES;
	limits->guest.engine_tasks = GUEST_ENGINE_THREADS;
	if (policy_limits(limits->policy, LIMIT_MEMORY))
		limits->memory_bytes = limits->guest.ram_bytes + QEMU_BYTES;
}

static int prepare(struct supervisor *supervisor, struct error *err)
{
	const struct plan *plan = supervisor->plan;
	if (guest_prepare(supervisor, err) < 0)
		return err->code;
	guest_list_ports(supervisor);

	struct guest_run *run = supervisor->parts.tier;
	run->saved_boot_fd = vm_open_boot(&supervisor->pool, plan, &run->config,
					  supervisor->request->notice, err);
	if (run->saved_boot_fd < 0 ||
	    (plan->policy->sudo && (run->disk_fd = vm_open_disk(&supervisor->pool, plan, err)) < 0))
		return err->code;
	return 0;
}

static int add_shares(struct plan *plan, struct error *err)
{
	const struct guest_plan *guest = plan->tier.state;
	if (!plan->policy->sudo)
		return 0;
	AUTO_TEXT struct text script = { 0 };
	text_put(&script, SERVICE_POLICY);
	plan_set_file(plan, PLAN_SERVICE_POLICY, &script);
	return guest_plan_share(plan, guest->config.paths[GUEST_MODULES], GUEST_MODULES_PATH, err);
}

/* The command's ids are not root's, so root makes it a device of its own. Otherwise NULL. */
static const char *own_kvm_node(struct plan *plan)
{
	const char *store = "";
	if (!plan->identity.by_root || plan->policy->emulates_vm)
		return NULL;
	plan_find_store(&plan->pool, plan, &store, &(struct error){ 0 });
	return pool_printf(&plan->pool, "%s/" PLAN_MACHINES "/kvm-%u", store,
			   plan->identity.host_uid);
}

static int finish(struct plan *plan, struct error *err)
{
	const struct guest_plan *guest = plan->tier.state;
	const char *node = own_kvm_node(plan);
	const struct step kvm = { STEP_DEVICE, KVM_PATH, node ?: KVM_PATH, .trusted = !node };
	if (guest_plan_finish(plan, plan->policy->emulates_vm ? NULL : &kvm, err) < 0)
		return err->code;
	if (plan->policy->sudo)
		plan->tier.disk_mounts = guest->config.lists[GUEST_MOUNTS];
	return 0;
}

static int create(struct supervisor *supervisor, struct plan *plan, struct error *err)
{
	(void)supervisor;
	const char *node = own_kvm_node(plan);
	struct stat st;
	if (node && (stat(KVM_PATH, &st) < 0 ||
		     (mknod(node, S_IFCHR | 0600, st.st_rdev) < 0 && errno != EEXIST) ||
		     lchown(node, plan->identity.host_uid, plan->identity.host_gid) < 0))
		return fail(err, -errno, "make %s", node);
	return 0;
}

static int update(struct supervisor *supervisor, struct error *err)
{
	const struct guest_run *run = supervisor->parts.tier;
	guest_list_ports(supervisor);
	return pool_check(&supervisor->pool, err)
		       ?: guest_send_config(supervisor->init.channel_fd, &run->config, -1, -1, err);
}

/* A boot would take seconds, and leave a large file. */
static int check(struct pool *pool, const char **found, struct error *err)
{
	struct guest_config config = { 0 };
	const char *path;
	if (vm_find(pool, &config, err) < 0 || vm_find_disk_maker(&path, err) < 0 ||
	    vm_check_kvm(err) < 0)
		return err->code;
	if (access(pool_printf(pool, "%s/" PLAN_MACHINES "/" VM_KVM_FAILED,
			       paths_store(pool) ?: ""),
		   F_OK) == 0)
		return refuse(
			err,
			"the last boot under KVM failed. Use --isolation gvisor. " VM_EMULATION_ADVICE);
	*found = pool_printf(pool, "has %s and " KVM_PATH "; the first run tries a boot",
			     config.paths[GUEST_KERNEL]);
	return 0;
}

const struct tier_operations VM_TIER = {
	.plan_begin = begin,
	.fit_limits = fit_limits,
	.prepare = prepare,
	.plan_base = guest_plan_base,
	.plan_shares = add_shares,
	.plan_finish = finish,
	.create = create,
	.start = guest_start,
	.update = update,
	.close = guest_close,
	.check = check,
};
