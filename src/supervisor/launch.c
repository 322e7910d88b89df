/*
 * The supervisor's half of starting a sandbox. Init is started first, and
 * builds the base of the root on one core while the plan, the cgroups and the network are made on
 * another. It starts the command only on the last message, so a failure on either side means that
 * it never runs.
 */
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "init/apparmor.h"
#include "init/landlock.h"
#include "init/stack.h"
#include "net/namespace.h"
#include "supervisor/supervisor.h"
#include "tiers/vm/files.h"

static int write_spec(struct supervisor *supervisor, struct error *err)
{
	struct plan *plan = &supervisor->plan;
	plan->survey = watching_open(&supervisor->watching);
	limits_init(&supervisor->limits, plan->policy, plan_writes_to_disk(plan));
	supervisor->limits.is_lasting = plan->lasting_folder;
	struct spec *spec = &supervisor->spec;
	*spec = (struct spec){
		.identity = &plan->identity,
		.landlock_abi = landlock_abi(),
		.tasks_max = limits_tasks(&supervisor->limits),
		.disk_filter = limits_disk_filter(&supervisor->limits),
		.counts_memory = supervisor->limits.values[LIMIT_MEMORY] > 0,
		.has_guest = tier_has_guest(plan->policy->tier),
	};
	if (spec->landlock_abi < 0)
		return fail(err, spec->landlock_abi, "ask the kernel about Landlock");
	/* Landlock forbids the mounts that runsc makes. */
	spec->landlock_abi = plan->policy->tier == TIER_GVISOR ? 0 : spec->landlock_abi;

	/* An engine makes namespaces, and its command runs on another kernel. */
	if (apparmor_choose(&supervisor->pool, &plan->policy->apparmor, !spec->has_guest,
			    &spec->apparmor_label, err) < 0 ||
	    engine_open(supervisor, err) < 0)
		return err->code;
	if (plan->lasting_folder || spec->has_guest)
		spec->session = (struct session){ { STDIN_FILENO, STDIN_FILENO, STDERR_FILENO } };
	if (plan->lasting_folder) {
		spec->session.streams[STDERR_FILENO] = STDIN_FILENO;
		return 0;
	}
	struct session *session = spec->has_guest ? &supervisor->engine.session : &spec->session;
	supervisor->streams.bytes_per_second = supervisor->limits.values[LIMIT_IO_RATE];
	supervisor->streams.relays_output = spec->has_guest;
	return terminal_open(&supervisor->terminal, &supervisor->pool, session, err)
		       ?: streams_open(&supervisor->streams, &supervisor->pool, &plan->identity,
				       session, err);
}

/* Init is born into a v2 cgroup. It joins v1 ones later. */
static int start_init(struct supervisor *supervisor, struct error *err)
{
	struct limits *limits = &supervisor->limits;
	if (cgroup_is_unified() && limits_open(limits, err) < 0)
		return err->code;
	int status =
		spawn_init(&supervisor->spec, cgroup_folder(&limits->cgroup, CONTROLLER_CPU_TIME),
			   &supervisor->init, err);
	if (!supervisor->spec.has_guest)
		streams_close_theirs(&supervisor->streams);
	return status;
}

/* Sends a message, and closes our copies of its descriptors. */
static int send_to_init(const struct supervisor *supervisor, struct message *message,
			struct error *err)
{
	int status = channel_send(supervisor->init.channel_fd, message);
	message_close_fds(message);
	return status < 0 ? fail(err, status, "start the sandbox") : 0;
}

static int send_base(struct supervisor *supervisor, struct error *err)
{
	struct plan *plan = &supervisor->plan;
	if (plan_base(plan, err) < 0 ||
	    (!plan_has_rootfs(plan) &&
	     shared_put_base(&supervisor->init.writer, &plan->base, err) < 0))
		return err->code;

	/* If init has failed already, the next message finds that out. */
	channel_tell(supervisor->init.channel_fd, MESSAGE_BASE, 0);
	return 0;
}

void supervisor_start_clock(struct supervisor *supervisor)
{
	uint64_t timeout_ms =
		supervisor->engine.is_booting ? 0 : supervisor->limits.values[LIMIT_TIMEOUT];
	supervisor->start_ms = clock_now_ms();
	supervisor->deadline_ms = timeout_ms > 0 ? supervisor->start_ms + timeout_ms : 0;
}

struct init_config supervisor_init_config(struct supervisor *supervisor)
{
	const struct plan *plan = &supervisor->plan;
	supervisor_start_clock(supervisor);
	return (struct init_config){
		.layout = plan->layout,
		.engine_root = plan->engine_root,
		.argv = plan->command.items,
		.envp = plan->env.items,
		.directory = plan->directory,
		.asks_about_renames = plan->policy->cow && !supervisor->cow.layer.is_copy,
		.deadline_ms = supervisor->deadline_ms > 0
				       ? supervisor->deadline_ms + SUPERVISOR_BACKSTOP_MS
				       : 0,
	};
}

static int send_config(struct supervisor *supervisor, struct error *err)
{
	if (supervisor->plan.kvm_node && machine_make_kvm_node(&supervisor->plan, err) < 0)
		return err->code;
	struct init_config config = supervisor_init_config(supervisor);
	if (shared_put_config(&supervisor->init.writer, &config, err) < 0)
		return err->code;
	struct message message = message_new(MESSAGE_CONFIG, 0);
	return send_to_init(supervisor, &message, err);
}

struct batch {
	struct message message;
	size_t count;
};

/* Takes a mount, or the failure to make one. */
static int add_to_batch(const struct supervisor *supervisor, struct batch *batch, int tree_fd,
			struct error *err)
{
	if (tree_fd < 0)
		return tree_fd;
	batch->message.fds[batch->count++] = tree_fd;
	batch->count %= CHANNEL_FDS_MAX;
	return batch->count == 0 ? send_to_init(supervisor, &batch->message, err) : 0;
}

static int send_shares(struct supervisor *supervisor, struct error *err)
{
	const struct plan *plan = &supervisor->plan;
	const struct identity *identity = &plan->identity;
	struct owner_map map = { .fd = -1 };
	struct batch batch = { message_new(MESSAGE_SHARES, 0) };
	int status = 0;
	for (size_t i = 0; status == 0 && i < plan->layout.count + plan->engine_root.count; i++) {
		const struct step *step =
			i < plan->layout.count ? &plan->layout.steps[i]
					       : &plan->engine_root.steps[i - plan->layout.count];
		for (size_t part = 0; status == 0 && identity->by_root &&
				      step->kind == STEP_STACK && stack_part(step, part);
		     part++)
			status = add_to_batch(
				supervisor, &batch,
				stack_clone_part(identity, &plan->ids, step, part, err), err);
		if (step_is_mounted_for_init(step, identity->by_root))
			status = add_to_batch(
				supervisor, &batch,
				step->is_layered ? cow_take_mount(&supervisor->cow, step)
						 : identity_clone_share(identity, step, &map, err),
				err);
	}
	if (status == 0 && batch.count > 0)
		status = send_to_init(supervisor, &batch.message, err);
	message_close_fds(&batch.message);
	close_fd(&map.fd);
	return status;
}

static int send_cgroups(struct supervisor *supervisor, struct error *err)
{
	const struct cgroup *cgroup = &supervisor->limits.cgroup;
	int status = cgroup->version == 0 ? limits_open(&supervisor->limits, err) : 0;
	for (size_t i = 0; status == 0 && cgroup->version == 1 && i < cgroup->count; i++) {
		struct message join = message_new(MESSAGE_JOIN, 0);
		join.fds[0] = open_exact(cgroup->hierarchies[i].fd, "tasks", O_WRONLY);
		status = join.fds[0] < 0 ? fail(err, join.fds[0], "open the sandbox's cgroup")
					 : send_to_init(supervisor, &join, err);
	}

	/* Where the user has shared /sys themselves, there is no place for it. */
	const struct policy *policy = supervisor->plan.policy;
	bool shows = !supervisor->spec.has_guest &&
		     (policy_limits(policy, LIMIT_MEMORY) || policy_limits(policy, LIMIT_CPUS)) &&
		     plan_step_at(&supervisor->plan, "/sys/fs/cgroup")->kind == STEP_SEALED;
	for (size_t i = 0; status == 0 && shows && i < cgroup->count; i++) {
		struct message show = message_new(MESSAGE_SHOW, 0);
		memcpy(show.error.text, cgroup->hierarchies[i].name, CGROUP_NAME_MAX);
		status = send_to_init(supervisor, &show, err);
	}
	struct message joined = message_new(MESSAGE_JOINED, 0);
	return status < 0 ? status : send_to_init(supervisor, &joined, err);
}

static void give_notices(struct supervisor *supervisor, const struct run_request *request)
{
	for (size_t i = 0; i < supervisor->plan.notices.count; i++)
		request->notice(supervisor->plan.notices.items[i]);
	const char *supervised = limits_supervision_notice(&supervisor->limits, &supervisor->pool);
	if (supervised)
		request->notice(supervised);
	if (supervisor->spec.landlock_abi == 0 && supervisor->plan.policy->tier != TIER_GVISOR)
		request->notice(
			"this kernel has no usable Landlock, so that layer is off ('hutch doctor' says more)");
}

/* Puts every way into and out of it in a broker's hands. */
static int make_network(struct supervisor *supervisor, struct error *err)
{
	const struct plan *plan = &supervisor->plan;
	struct listenings inside = { 0 };
	int status =
		network_create(&supervisor->brokers.network, spawned_users(&supervisor->init),
			       &plan->policy->network,
			       plan->policy->sudo || plan->guest.lists[GUEST_PUBLISHED].count > 0 ||
				       plan->policy->tier == TIER_VM,
			       &inside, err)
			?: brokers_connect(&supervisor->brokers, plan, &inside, err);
	listenings_close(&inside);
	return status;
}

static int send_go(struct supervisor *supervisor, const struct run_request *request,
		   struct error *err)
{
	if (make_network(supervisor, err) < 0)
		return err->code;
	give_notices(supervisor, request);

	/* Someone who pressed Ctrl-C meanwhile doesn't want the command to start. */
	struct message go = message_new(MESSAGE_GO, 0);
	go.fds[0] = supervisor->brokers.network.fd;
	if (signals_ask_to_end())
		return 0;
	int status = channel_send(supervisor->init.channel_fd, &go);
	return status < 0 ? fail(err, status, "start the sandbox") : engine_start(supervisor, err);
}

/* If init has failed, that is why we did, and its reason is the one to give. */
static int take_init_failure(const struct supervisor *supervisor, struct error *err)
{
	struct message message;
	struct pollfd channel = { .fd = supervisor->init.channel_fd, .events = POLLIN };
	if (poll(&channel, 1, 0) > 0 && channel_receive(channel.fd, &message) == 0 &&
	    message.kind == MESSAGE_FAILED)
		*err = message.error;
	return err->code;
}

static int launch_bare(struct supervisor *supervisor, const struct run_request *request,
		       struct error *err)
{
	if (plan_begin(&supervisor->plan, request->policy, err) < 0 ||
	    write_spec(supervisor, err) < 0 ||
	    bare_prepare(supervisor, request->result_path, err) < 0)
		return err->code;
	give_notices(supervisor, request);
	if (bare_start(supervisor, err) < 0)
		return err->code;
	watching_start(supervisor);
	return 0;
}

int supervisor_launch(struct supervisor *supervisor, const struct run_request *request,
		      struct error *err)
{
	struct plan *plan = &supervisor->plan;
	if (request->policy->tier == TIER_LANDLOCK)
		return launch_bare(supervisor, request, err);
	if (plan_begin(plan, request->policy, err) < 0 ||
	    roots_open(&supervisor->roots, plan, request, err) < 0 ||
	    write_spec(supervisor, err) < 0 || start_init(supervisor, err) < 0 ||
	    send_base(supervisor, err) < 0 ||
	    brokers_start(&supervisor->brokers, plan, !request->is_trial, err) < 0 ||
	    plan_complete(plan, request->result_path, err) < 0 ||
	    watching_begin(supervisor, err) < 0 ||
	    brokers_configure(&supervisor->brokers, plan, err) < 0 ||
	    kept_open(&supervisor->kept, plan, err) < 0 ||
	    cow_open(&supervisor->cow, plan, supervisor->init.pidfd, err) < 0 ||
	    monitor_open(&supervisor->monitor, &supervisor->limits, &plan->layout,
			 plan->identity.by_root ? -1 : supervisor->init.users_fd, err) < 0)
		return err->code;

	if (send_config(supervisor, err) < 0 || send_shares(supervisor, err) < 0 ||
	    send_cgroups(supervisor, err) < 0 || send_go(supervisor, request, err) < 0)
		return take_init_failure(supervisor, err);
	watching_start(supervisor);
	cgroup_sweep(&supervisor->limits.cgroup);
	return 0;
}
