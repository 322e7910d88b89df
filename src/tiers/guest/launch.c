/* The supervisor's side of hutch-engine. */
#include <sched.h>
#include <sys/resource.h>

#include "base/fd.h"
#include "init/exec.h"
#include "supervisor/supervisor.h"
#include "tiers/vm/files.h"

#define TIMEOUT_S UINT64_C(20)
#define CPUS_MAX 16

static uint64_t count_cpus(uint64_t thousandths)
{
	cpu_set_t allowed;
	uint64_t count = sched_getaffinity(0, sizeof(allowed), &allowed) < 0
				 ? CPUS_MAX
				 : (uint64_t)CPU_COUNT(&allowed);
	return min_u64(min_u64(count, CPUS_MAX),
		       thousandths > 0 ? (thousandths + 999) / 1000 : CPUS_MAX);
}

/* To reach out, gVisor makes its sockets in the sandbox's network namespace, where the ports are.
 */
static void list_ports(struct plan *plan)
{
	const struct network_policy *network = &plan->policy->network;
	struct strings *lists = plan->guest.lists;
	struct pool *pool = &plan->pool;
	lists[GUEST_HOST_PORTS] = lists[GUEST_PUBLISHED] = (struct strings){ 0 };
	if (plan->policy->tier == TIER_GVISOR && plan_may_have_egress(plan))
		return;
	for (size_t i = 0; i < network->host_port_count; i++)
		strings_add(pool, &lists[GUEST_HOST_PORTS],
			    pool_printf(pool, "%u", network->host_ports[i]));
	for (size_t i = 0; i < network->publication_count; i++)
		strings_add(pool, &lists[GUEST_PUBLISHED],
			    pool_printf(pool, "%u", network->publications[i].port));
}

static void write_config(struct supervisor *supervisor)
{
	struct plan *plan = &supervisor->plan;
	const struct limits *limits = &supervisor->limits;
	const uint64_t *values = limits->values;
	struct rlimit files = { 0 };
	getrlimit(RLIMIT_NOFILE, &files);
	mode_t mask = umask(077);
	umask(mask);
	const uint64_t numbers[GUEST_NUMBER_COUNT] = {
		[GUEST_IS_VM] = plan->policy->tier == TIER_VM,
		[GUEST_EMULATES] = plan->policy->emulates_vm,
		[GUEST_IS_LASTING] = limits->is_lasting,
		[GUEST_HAS_SUDO] = plan->policy->sudo,
		[GUEST_HAS_NETWORK] = plan_may_have_egress(plan),
		[GUEST_UID] = plan->identity.uid,
		[GUEST_GID] = plan->identity.gid,
		[GUEST_UMASK] = mask,
		[GUEST_FILES] = files.rlim_cur,
		[GUEST_FILES_MAX] = files.rlim_max,
		[GUEST_CPUS] = count_cpus(values[LIMIT_CPUS]),
		[GUEST_RAM_BYTES] = limits->guest.ram_bytes,
		[GUEST_MEMORY_BYTES] = values[LIMIT_MEMORY],
		[GUEST_TASKS] =
			values[LIMIT_PIDS] > 0 ? values[LIMIT_PIDS] + 2 : 0, /* init and a reaper */
		[GUEST_TEMP_BYTES] = plan->layout.temp_bytes,
		[GUEST_BACKSTOP_MS] = values[LIMIT_TIMEOUT] > 0
					      ? values[LIMIT_TIMEOUT] + SUPERVISOR_BACKSTOP_MS
					      : 0,
		[GUEST_TIMEOUT_S] = TIMEOUT_S * 1000 / min_u64(values[LIMIT_CPUS] ?: 1000, 1000),
	};
	memcpy(plan->guest.numbers, numbers, sizeof(numbers));
	list_ports(plan);
}

int engine_open(struct supervisor *supervisor, struct error *err)
{
	struct plan *plan = &supervisor->plan;
	struct engine_side *engine = &supervisor->engine;
	if (!tier_has_guest(plan->policy->tier))
		return 0;
	engine->is_booting = true;
	supervisor->idle_number = -1; /* a guest runs before any command does */
	write_config(supervisor);
	if (plan->policy->tier != TIER_VM)
		return 0;
	if ((engine->saved_fd = machine_open_boot(plan, supervisor->notice, err)) < 0)
		return err->code;
	return plan->policy->sudo && (engine->disk_fd = machine_open_disk(plan, err)) < 0
		       ? err->code
		       : 0;
}

static int send_command(struct supervisor *supervisor, struct error *err)
{
	const struct plan *plan = &supervisor->plan;
	const struct session *session = &supervisor->engine.session;
	const char *directory = plan->directory;
	const struct strings parts[] = { [EXEC_ARGUMENTS] = plan->command,
					 [EXEC_VARIABLES] = plan->env,
					 [EXEC_DIRECTORY] = { &directory, 1 } };
	struct message order = message_new(MESSAGE_EXEC, 1);
	memcpy(order.error.text, session, sizeof(*session));
	memcpy(&order.fds[EXEC_STREAMS], session->streams, sizeof(session->streams));
	AUTO_CLOSE int lists_fd = order.fds[EXEC_LISTS] = lists_write(parts, COUNT_OF(parts));
	int status = lists_fd < 0 ? lists_fd : channel_send(supervisor->init.channel_fd, &order);
	streams_close_theirs(&supervisor->streams);
	return status < 0 ? fail(err, status, "pass the command on") : 0;
}

int engine_start(struct supervisor *supervisor, struct error *err)
{
	struct engine_side *engine = &supervisor->engine;
	if (!engine->is_booting)
		return 0;
	int status = machine_send_config(supervisor->init.channel_fd, &supervisor->plan.guest,
					 engine->saved_fd, engine->disk_fd, err);
	engine_close(engine);
	return status < 0 || supervisor->plan.lasting_folder ? status
							     : send_command(supervisor, err);
}

int engine_update(struct supervisor *supervisor, struct error *err)
{
	struct plan *plan = &supervisor->plan;
	if (plan->policy->tier != TIER_VM)
		return 0;
	list_ports(plan);
	return pool_check(&plan->pool, err)
		       ?: machine_send_config(supervisor->init.channel_fd, &plan->guest, -1, -1,
					      err);
}

void engine_close(struct engine_side *engine)
{
	close_fd(&engine->saved_fd);
	close_fd(&engine->disk_fd);
}
