/*
 * The supervisor's half of starting a sandbox. Init is started first, and makes the network
 * namespace and the base of the root on one core while the plan and the cgroups are made on
 * another. It starts the command only on the last message, so a failure on either side means that
 * it never runs.
 */
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "changes/mount/cow.h"
#include "changes/mount/passing.h"
#include "init/apparmor.h"
#include "init/cache.h"
#include "init/landlock.h"
#include "init/mounts.h"
#include "init/stack.h"
#include "net/brokers.h"
#include "plan/core/tier.h"
#include "plan/shared_files.h"
#include "plan/sketch.h"
#include "plan/stages.h"
#include "supervisor/caches.h"
#include "supervisor/kept.h"
#include "supervisor/rootfs.h"
#include "supervisor/run.h"
#include "supervisor/supervisor.h"

static int open_passing(struct passing *passing, struct plan *plan, struct error *err)
{
	const char *store, *name = plan->policy->name;
	if (plan_find_store(&plan->pool, plan, &store, err) < 0 ||
	    passing_open(passing, plan->policy, store, &plan->writable, err) < 0 ||
	    (name && passing_name(passing, name, err) < 0))
		return err->code;
	plan->lasting.passing = path_join(&plan->pool, passing->layer.path, LAYER_DATA);
	plan->lasting.sealed = &passing->layer.sealed;
	return 0;
}

static int begin_plan(struct supervisor *supervisor, struct plan *plan, struct error *err)
{
	const struct run_request *request = supervisor->request;
	if (plan_begin(plan, request->policy, err) < 0)
		return err->code;
	plan->draft->debug = supervisor->spec.debug;
	plan->draft->result_path = request->result_path;
	plan->draft->survey = watcher_client_open(&supervisor->watcher);
	if (request->lasting)
		plan->lasting.folder = path_join(&plan->pool, request->lasting->path, LAYER_DATA);
	plan->lasting.sealed = request->lasting ? &request->lasting->sealed : NULL;
	if (supervisor->parts.passing)
		return open_passing(supervisor->parts.passing, plan, err);
	return request->sketch ? sketch_follow(plan, request->sketch, err) : 0;
}

static int open_rootfs(struct supervisor *supervisor, struct plan *plan, struct error *err)
{
	return plan_has_rootfs(plan)
		       ? rootfs_open(&supervisor->parts.rootfs, plan, supervisor->request,
				     supervisor->layer, sandbox_run, err)
		       : 0;
}

static int open_session(struct supervisor *supervisor, struct error *err)
{
	struct spec *spec = &supervisor->spec;
	struct session *session = &supervisor->session;
	if (supervisor->request->lasting) {
		spec->session = (struct session){ { STDIN_FILENO, STDIN_FILENO, STDIN_FILENO } };
		return 0;
	}

	supervisor->streams.bytes_per_second = supervisor->limits.values[LIMIT_IO_RATE];
	/* A copy is read at once, and lies in memory that the command may be charged for. */
	if (supervisor->streams.bytes_per_second == 0)
		supervisor->streams.copy_bytes_max =
			min_u64(STREAMS_COPY_BYTES_MAX,
				supervisor->limits.values[LIMIT_MEMORY] / 16 ?: UINT64_MAX);
	supervisor->streams.relays_output = spec->has_guest;
	if (terminal_open(&supervisor->terminal, &supervisor->pool, session, err) < 0 ||
	    streams_open(&supervisor->streams, &supervisor->pool, spec->identity, session, err) < 0)
		return err->code;

	/* An engine is sent the command's streams later. */
	spec->session = spec->has_guest
				? (struct session){ { STDIN_FILENO, STDIN_FILENO, STDERR_FILENO } }
				: *session;
	return 0;
}

static int write_spec(struct supervisor *supervisor, struct plan *plan, struct error *err)
{
	const struct tier_abilities *tier = policy_tier(plan->policy);
	struct spec *spec = &supervisor->spec;
	limits_init(&supervisor->limits, plan);
	spec->identity = &plan->identity;
	spec->landlock_abi = policy_uses_landlock(plan->policy) ? landlock_abi() : 0;
	spec->tasks_max = limits_tasks(&supervisor->limits);
	spec->disk_filter = limits_disk_filter(&supervisor->limits);
	spec->counts_memory = supervisor->limits.values[LIMIT_MEMORY] > 0;
	spec->lends_agent = network_lends_agent(&plan->policy->network);
	spec->has_guest = tier->has_guest;
	spec->is_spare = supervisor->request->sketch;
	spec->template = supervisor->request->template;
	if (spec->landlock_abi < 0)
		return fail(err, spec->landlock_abi, "ask the kernel about Landlock");

	/* An engine makes namespaces, and its command runs on another kernel. */
	if (apparmor_choose(&supervisor->pool, &plan->policy->apparmor,
			    !spec->has_guest && !plan->policy->nested, &spec->apparmor_label,
			    err) < 0)
		return err->code;
	if (plan->tier.operations->prepare && plan->tier.operations->prepare(supervisor, err) < 0)
		return err->code;
	return open_session(supervisor, err);
}

/* Init is born into a v2 cgroup, unless systemd has yet to make one. It joins others later. */
static int start_init(struct supervisor *supervisor, struct error *err)
{
	struct limits *limits = &supervisor->limits;
	if (limits_before_init(limits, err) < 0)
		return err->code;
	int status =
		spawn_init(&supervisor->spec, cgroup_folder(&limits->cgroup, CONTROLLER_CPU_TIME),
			   &supervisor->init, err);
	if (status == 0)
		limits_after_init(limits, supervisor->init.pid);
	if (!supervisor->spec.has_guest)
		streams_close_theirs(&supervisor->streams);
	return status;
}

/* Closes our copies of the message's descriptors. */
static int send_to_init(const struct supervisor *supervisor, struct init_message message,
			struct error *err)
{
	int status = init_send(supervisor->init.channel_fd, message);
	init_close_fds(&message);
	return status < 0 ? fail(err, status, "start the sandbox") : 0;
}

/* Root's init can't reach the state folder. It asks for this mount before any other. */
static int send_underlay(const struct supervisor *supervisor, const struct plan *plan,
			 const struct layout *layout, struct error *err)
{
	for (size_t i = 0; plan->identity.by_root && !layout->keeps_base && i < layout->count;
	     i++) {
		if (!step_has_underlay(&layout->steps[i]) ||
		    supervisor->spec.template.kind == TEMPLATE_COPY)
			continue;
		AUTO_CLOSE int tree_fd = mount_clone_share(&layout->steps[i], err);
		struct init_message message = { TO_INIT_MOUNTS };
		for (size_t j = 0; j < CHANNEL_FDS_MAX; j++)
			message.mounts.fds[j] = j == 0 ? tree_fd : -1;
		return tree_fd < 0 ? tree_fd : send_to_init(supervisor, message, err);
	}
	return 0;
}

static int send_base(struct supervisor *supervisor, struct plan *plan, struct error *err)
{
	if (!supervisor->spec.is_spare && plan_base(plan, err) < 0)
		return err->code;
	if (!policy_tier(plan->policy)->has_namespaces)
		return 0;
	if (!plan_has_rootfs(plan) &&
	    shared_put_base(&supervisor->init.writer, &plan->draft->base, err) < 0)
		return err->code;

	/* If init has failed already, the next message finds that out. */
	init_send(supervisor->init.channel_fd, (struct init_message){ TO_INIT_BASE });
	return send_underlay(supervisor, plan, &plan->draft->base, err);
}

static int start_brokers(struct supervisor *supervisor, struct plan *plan, struct error *err)
{
	const struct run_request *request = supervisor->request;
	if (!network_is_used(&plan->policy->network) && !request->lasting)
		return 0;
	const struct brokers_options options = {
		.network = &supervisor->network,
		.name = request->lasting ? request->lasting->name : NULL,
		.log_fd = request->lasting ? request->log_fd : -1,
		.keeps_log = !request->is_trial,
	};
	return brokers_start(&supervisor->parts.brokers, plan, &options, err);
}

static int complete_plan(struct supervisor *supervisor, struct plan *plan, struct error *err)
{
	struct watcher_client *watcher = &supervisor->watcher;
	const struct layer *lasting = supervisor->request->lasting;
	if (!supervisor->spec.is_spare && plan_complete(plan, err) < 0)
		return err->code;
	watcher_client_take_findings(watcher, &plan->pool, &plan->notices);

	/* A lasting sandbox has no process before its first command, unless it has a guest. */
	if (!lasting || supervisor->spec.has_guest)
		return watcher_client_begin(watcher, lasting ? lasting->name : NULL, &plan->command,
					    err);
	watcher_client_drop(watcher);
	return 0;
}

int supervisor_plan(struct supervisor *supervisor, struct plan *plan, struct error *err)
{
	if (begin_plan(supervisor, plan, err) < 0)
		return err->code;
	return plan_base(plan, err) ?: complete_plan(supervisor, plan, err);
}

/* Creates what the plan names, which tells it the last things that it lacks. */
static int freeze_plan(struct supervisor *supervisor, struct plan *plan, struct error *err)
{
	struct optional_parts *parts = &supervisor->parts;
	const struct tier_operations *tier = plan->tier.operations;
	bool has_kept = plan->policy->keeps.count > 0 || plan_own_layer(plan);
	if ((parts->brokers && brokers_configure(parts->brokers, plan, err) < 0) ||
	    caches_open(&parts->caches, plan, err) < 0 ||
	    (has_kept && kept_open(&parts->kept, plan, supervisor->init.pidfd, err) < 0) ||
	    (parts->cow && cow_open(parts->cow, plan, supervisor->init.pidfd, err) < 0) ||
	    (tier->create && tier->create(supervisor, plan, err) < 0))
		return err->code;
	return live_guards_open(&supervisor->guards, plan_freeze(plan), err);
}

int supervisor_open_monitor(struct supervisor *supervisor, struct error *err)
{
	const struct plan *plan = supervisor->plan;
	if (supervisor->request->sketch)
		return 0;
	return monitor_open(&supervisor->monitor, &supervisor->limits, &plan->layout,
			    plan->identity.by_root ? -1 : supervisor->init.users_fd, err);
}

void supervisor_start_clock(struct supervisor *supervisor)
{
	struct schedule *schedule = &supervisor->schedule;
	bool is_booting = supervisor->spec.has_guest && !supervisor_is_up(supervisor);
	uint64_t timeout_ms = is_booting ? 0 : supervisor->limits.values[LIMIT_TIMEOUT];
	schedule->start_ms = clock_now_ms();
	schedule->deadline_ms = timeout_ms > 0 ? schedule->start_ms + timeout_ms : 0;
}

struct init_config supervisor_init_config(struct supervisor *supervisor)
{
	const struct plan *plan = supervisor->plan;
	supervisor_start_clock(supervisor);
	uint64_t deadline_ms = supervisor->schedule.deadline_ms;
	return (struct init_config){
		.layout = plan->layout,
		.engine_root = plan->tier.engine_root,
		.argv = plan->command.items,
		.envp = plan->env.items,
		.directory = plan->directory,
		.asks_about_renames =
			plan_takes_saves(supervisor->plan) ||
			kept_has_overlay(supervisor->parts.kept) ||
			(supervisor->parts.cow && cow_is_overlay(supervisor->parts.cow)),
		.deadline_ms = deadline_ms > 0 ? deadline_ms + SUPERVISOR_BACKSTOP_MS : 0,
	};
}

static int send_config(struct supervisor *supervisor, struct error *err)
{
	struct init_config config = supervisor_init_config(supervisor);
	if (shared_put_config(&supervisor->init.writer, &config, err) < 0)
		return err->code;
	return send_to_init(supervisor, (struct init_message){ TO_INIT_CONFIG }, err);
}

struct mount_batch {
	struct mounts_message mounts;
	size_t count;
	struct owner_map map;
};

static int send_batch(const struct supervisor *supervisor, struct mount_batch *batch,
		      struct error *err)
{
	while (batch->count < CHANNEL_FDS_MAX)
		batch->mounts.fds[batch->count++] = -1;
	batch->count = 0;
	return send_to_init(supervisor,
			    (struct init_message){ TO_INIT_MOUNTS, .mounts = batch->mounts }, err);
}

/* Takes a mount, or the failure to make one. */
static int add_to_batch(const struct supervisor *supervisor, struct mount_batch *batch, int tree_fd,
			struct error *err)
{
	if (tree_fd < 0)
		return tree_fd;
	batch->mounts.fds[batch->count++] = tree_fd;
	return batch->count == CHANNEL_FDS_MAX ? send_batch(supervisor, batch, err) : 0;
}

static int add_mounts(const struct supervisor *supervisor, const struct layout *layout,
		      struct mount_batch *batch, struct error *err)
{
	const struct plan *plan = supervisor->plan;
	const struct identity *identity = &plan->identity;
	if (supervisor->spec.template.kind == TEMPLATE_MAKE)
		return 0;
	for (const struct step *step = layout->steps; step < layout->steps + layout->count;
	     step++) {
		bool clones_parts = identity->by_root && step->kind == STEP_STACK;
		for (size_t part = 0; clones_parts && stack_part(step, part); part++)
			if (add_to_batch(supervisor, batch,
					 stack_clone_part(identity, &plan->ids, step, part, err),
					 err) < 0)
				return err->code;
		if (!step_is_mounted_for_init(step, identity->by_root))
			continue;
		int tree_fd = step->is_layered ? cow_take_mount(supervisor->parts.cow, step, err)
			      : step->is_overlay
				      ? kept_take_mount(supervisor->parts.kept, step, err)
				      : identity_clone_share(identity, step, &batch->map, err);
		if (add_to_batch(supervisor, batch, tree_fd, err) < 0)
			return err->code;
		if (step_is_cache(step) && step->layer &&
		    add_to_batch(supervisor, batch, cache_clone_layer(step, err), err) < 0)
			return err->code;
		for (size_t i = 0; step_is_cache(step) && i < step_count_sealed(step); i++)
			if (add_to_batch(supervisor, batch,
					 cache_clone_layer(
						 &(struct step){ .layer = step->sealed[i] }, err),
					 err) < 0)
				return err->code;
	}
	return 0;
}

static int send_mounts(struct supervisor *supervisor, struct error *err)
{
	const struct plan *plan = supervisor->plan;
	struct mount_batch batch = { .map.fd = -1 };
	int status = send_underlay(supervisor, plan, &plan->layout, err) ?: add_mounts(supervisor, &plan->layout, &batch, err)
			     ?: add_mounts(supervisor, &plan->tier.engine_root, &batch, err);
	if (status == 0 && batch.count > 0)
		status = send_batch(supervisor, &batch, err);
	while (batch.count > 0)
		close_fd(&batch.mounts.fds[--batch.count]);
	close_fd(&batch.map.fd);
	return status;
}

/* Runtimes size themselves by it. Where the user has shared /sys, there is no place for it. */
static bool shows_cgroup(const struct plan *plan)
{
	const struct policy *policy = plan->policy;
	return !policy_tier(policy)->has_guest &&
	       (policy_limits(policy, LIMIT_MEMORY) || policy_limits(policy, LIMIT_CPUS)) &&
	       layout_step_at(&plan->layout, "/sys/fs/cgroup")->kind == STEP_SEALED;
}

static int send_cgroups(struct supervisor *supervisor, struct error *err)
{
	const struct cgroup *cgroup = &supervisor->limits.cgroup;
	if (cgroup->version == 0 && limits_open(&supervisor->limits, err) < 0)
		return err->code;
	for (size_t i = 0; cgroup->version == 1 && i < cgroup->count; i++) {
		int fd = open_exact(cgroup->hierarchies[i].fd, "tasks", O_WRONLY);
		if (fd < 0)
			return fail(err, fd, "open the sandbox's cgroup");
		if (send_to_init(
			    supervisor,
			    (struct init_message){ TO_INIT_JOIN_CGROUP, .join_cgroup = { fd } },
			    err) < 0)
			return err->code;
	}
	for (size_t i = 0; i < cgroup->count && shows_cgroup(supervisor->plan); i++) {
		struct init_message show = { TO_INIT_SHOW_CGROUP };
		memcpy(show.show_cgroup.hierarchy, cgroup->hierarchies[i].name, CGROUP_NAME_MAX);
		if (send_to_init(supervisor, show, err) < 0)
			return err->code;
	}
	return send_to_init(supervisor, (struct init_message){ TO_INIT_CGROUPS_DONE }, err);
}

/* Init's first message. */
static int take_network(struct supervisor *supervisor, struct error *err)
{
	struct init_message message;
	int status = init_receive(supervisor->init.channel_fd, SANDBOX_UNBORN, &message);
	if (status == 0 && message.kind == FROM_INIT_NETWORK) {
		supervisor->network.fd = message.network.fd;
		return 0;
	}
	if (status < 0 || message.kind != FROM_INIT_FAILED)
		return fail(err, status ?: -EPROTO, "start the sandbox");
	*err = message.failed.error;
	return err->code;
}

/* Puts every way into and out of it in a broker's hands. */
static int make_network(struct supervisor *supervisor, struct error *err)
{
	const struct plan *plan = supervisor->plan;
	struct listenings inside = { 0 };
	const struct network_options options = {
		.opens_low_ports = plan->policy->sudo || plan->tier.opens_low_ports,
		.may_have_egress = plan_may_have_egress(plan),
	};
	int status = network_create(&supervisor->network, spawned_users(&supervisor->init),
				    &plan->policy->network, options, &inside, err);
	if (status == 0 && supervisor->parts.brokers)
		status = brokers_connect(supervisor->parts.brokers, &inside, err);
	listenings_close(&inside);
	return status;
}

void supervisor_give_notices(struct supervisor *supervisor)
{
	const struct plan *plan = supervisor->plan;
	void (*notice)(const char *text) = supervisor->request->notice;
	for (size_t i = 0; i < plan->notices.count; i++)
		if (!strings_have(&supervisor->request->told, plan->notices.items[i]))
			notice(plan->notices.items[i]);
	const char *supervised = limits_supervision_notice(&supervisor->limits, &supervisor->pool);
	if (supervised)
		notice(supervised);
	if (supervisor->spec.landlock_abi == 0 && policy_uses_landlock(plan->policy))
		notice("this kernel has no usable Landlock, so that layer is off ('hutch doctor' says more)");
}

static int start_command(struct supervisor *supervisor, struct error *err)
{
	const struct plan *plan = supervisor->plan;
	supervisor_give_notices(supervisor);

	/* Someone who pressed Ctrl-C meanwhile doesn't want the command to start. */
	if (signals_ask_to_end())
		return fail(err, -ECANCELED, "start the sandbox");
	const struct init_message go = { TO_INIT_GO };
	int status = policy_tier(plan->policy)->has_namespaces
			     ? init_send(supervisor->init.channel_fd, go)
			     : 0;
	if (status < 0)
		return fail(err, status, "start the sandbox");
	if (plan->tier.operations->start && plan->tier.operations->start(supervisor, err) < 0)
		return err->code;

	supervisor_start_watcher(supervisor);
	cgroup_sweep(&supervisor->limits.cgroup);
	return 0;
}

/* Each step has either function. */
static const struct launch_step {
	const char *name;
	int (*run)(struct supervisor *supervisor, struct error *err);
	int (*run_with_plan)(struct supervisor *supervisor, struct plan *plan, struct error *err);
	bool needs_namespaces;
} STEPS[] = {
	{ "grants", .run_with_plan = begin_plan },
	{ "root", .run_with_plan = open_rootfs },
	{ "spec and streams", .run_with_plan = write_spec },
	{ "init started", start_init, .needs_namespaces = true },
	{ "base", .run_with_plan = send_base },
	{ "brokers started", .run_with_plan = start_brokers },
	{ "plan completed", .run_with_plan = complete_plan },
	{ "plan frozen", .run_with_plan = freeze_plan },
	{ "monitor", supervisor_open_monitor },
	{ "config sent", send_config, .needs_namespaces = true },
	{ "mounts sent", send_mounts, .needs_namespaces = true },
	{ "cgroups sent", send_cgroups, .needs_namespaces = true },
	{ "network taken", take_network, .needs_namespaces = true },
	{ "network", make_network, .needs_namespaces = true },
	{ "command released", start_command },
};

/* If init has failed, that is why we did, and its reason is the one to give. */
static int take_init_failure(const struct supervisor *supervisor, struct error *err)
{
	struct init_message message;
	struct pollfd channel = { .fd = supervisor->init.channel_fd, .events = POLLIN };
	while (poll(&channel, 1, 0) > 0 &&
	       init_receive(channel.fd, SANDBOX_UNBORN, &message) == 0) {
		if (message.kind == FROM_INIT_FAILED)
			*err = message.failed.error;
		init_close_fds(&message);
	}
	return err->code;
}

int supervisor_launch(struct supervisor *supervisor, struct error *err)
{
	struct plan *plan = pool_alloc(&supervisor->pool, sizeof(*plan));
	if (!(supervisor->plan = plan))
		return pool_check(&supervisor->pool, err);

	for (const struct launch_step *step = STEPS; step < STEPS + COUNT_OF(STEPS); step++) {
		if (step->needs_namespaces &&
		    !policy_tier(supervisor->request->policy)->has_namespaces)
			continue;
		if (step->run && step->run(supervisor, err) < 0)
			return take_init_failure(supervisor, err);
		if (step->run_with_plan && step->run_with_plan(supervisor, plan, err) < 0)
			return err->code == -EPIPE ? take_init_failure(supervisor, err) : err->code;
		debug_log_step(supervisor->spec.debug, "supervisor", step->name);
	}
	return 0;
}
